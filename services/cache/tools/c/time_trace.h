/* clang's profile of itself. A trial tells whether a driver of any name is clang. */
#pragma once

#include "services/cache/tools/tool.h"

extern const struct profile_rules time_trace_profile;
