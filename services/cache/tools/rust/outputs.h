/* The files of the crate that a command of rustc makes. These are members of
 * struct command_rules. */
#pragma once

#include "services/cache/tools/description.h"

void rustc_list_outputs(const struct command *command, struct buffer *out);
void rustc_describe(struct description *description, struct command_start *ret);
