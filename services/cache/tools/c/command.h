/* The commands of gcc, clang and linkers, which share one syntax. */
#pragma once

#include "services/cache/tools/command.h"

extern const struct command_rules c_driver_command;
extern const struct command_rules clang_driver_command;
/* For a linker that is called directly. */
extern const struct command_rules linker_command;
/* A wrapper may have any name. If its arguments are a toolchain's, observation will tell. */
extern const struct command_rules wrapper_command;

/* For other tools that take these flags. */
extern const char *const c_options_with_value[];
enum reason c_refuse_argument(const char *previous, const char *argument);
enum reason clang_refuse_argument(const char *previous, const char *argument);
