/* Has the compiler expand the command's macros and do no more, for a daemon that needs to see them
 * before it can move an entry here (expansion_check.h). It writes none of the command's outputs. */
#pragma once

#include "services/cache/launcher/context.h"

/* Appends an expansion (expansion.h), or nothing if the compiler fails or cannot be observed. */
void expand_command(const struct tool *tool, const struct command *command,
                    const struct search *search, struct buffer *out);
