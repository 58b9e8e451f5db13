/* The files that a command of gcc, clang or a linker writes without -o, or beside that. These are
 * members of struct command_rules. */
#pragma once

#include "services/cache/tools/description.h"

void c_list_outputs(const struct command *command, struct buffer *out);
void c_describe(struct description *description, struct command_start *ret);
