/* Tells a shell that only starts a tool from one that runs a script.
 *
 * A driver that calls system() leaves each of its programs to `sh -c LINE`. A shell may read any
 * variable and the clock, and so would tie the run to its whole environment and its host. But it
 * does neither for a line that has one command, made of literal words and of redirections. The
 * user's flags are part of the line, often unquoted, so each line is checked. */
#pragma once

#include "libs/base/buffer.h"

/* `arguments` are the shell's, each with its NUL. The line may expand the `allowed` variables
 * between double quotes. If it returns true, it appends the names, each with its NUL, of the
 * variables that would have changed the shell's ways had they been set. */
bool shell_only_starts_tool(struct span arguments, bool is_bash, const char *const *allowed,
                            struct buffer *variables);
