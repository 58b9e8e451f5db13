/* The command of a declared step, of which Kiln knows no more than its name. */
#pragma once

#include "services/cache/tools/command.h"

/* As command_parse of lookup.h. */
void step_parse_command(char *const *argv, struct command *ret);
