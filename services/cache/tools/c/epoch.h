/* From version 16 on, clang asks for SOURCE_DATE_EPOCH at each start, where gcc does so only for a
 * time macro. */
#pragma once

#include "services/cache/tools/tool.h"

/* As `ignores_variable` of tool.h. */
bool epoch_is_unused(const char *name, const struct input_set *set, const struct finished_run *run);
