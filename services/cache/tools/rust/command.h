/* The commands of rustc and clippy. */
#pragma once

#include "services/cache/tools/tool.h"

extern const struct command_rules rustc_command;
extern const struct profile_rules rustc_profile;
