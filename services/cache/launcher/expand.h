/* Has the compiler expand the command's macros, or make a trial compile, for a daemon that needs
 * that before it can move an entry here (expansion_check.h). It writes none of the command's
 * outputs. */
#pragma once

#include "services/cache/action/expansion.h"
#include "services/cache/launcher/context.h"

/* Appends an expansion (expansion.h), or nothing if the compiler fails or cannot be observed. */
void expand_command(const struct executable *tool, const struct command *command,
                    const struct search *search, enum expansion_kind kind, struct buffer *out);
