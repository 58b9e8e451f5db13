/* The outputs that an entry from another machine may write: those that the command line names,
 * files beside its output with the same stem, and the files of its crate in its output directory.
 *
 * It is a run of strings that each end in NUL: "=PATH" for one file, or "*PATH." for the files
 * whose names go on from there. Directories are resolved, so a path that passes has no link and no
 * "..". */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/common/command.h"
#include "services/cache/common/result.h"

/* For a command in the working directory. */
void allowance_encode(const struct command *command, struct buffer *out);

/* Also refuses a directory, a mode such as setuid, and a sibling that is no toolchain's product. */
bool allowance_admits(struct span allowance, const struct output *output);
