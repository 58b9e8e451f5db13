/* What the programs share that have rustc inside. */
#pragma once

#include "services/cache/tools/tool.h"

extern const char *const rustc_marks[];
extern const struct host_rules rustc_host;
