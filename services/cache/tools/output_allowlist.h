/* The outputs that an entry from another machine may write: those that the command line names,
 * files beside its output with the same stem, and the files of its crate in its output directory.
 *
 * It is a run of strings that each end in NUL: "=PATH" for one file, or "*PATH." for the files
 * whose names go on from there. Directories are resolved, so a path that passes has no link and no
 * "..". */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/action/result.h"
#include "services/cache/tools/command.h"

/* For a command in the working directory. */
void output_allowlist_encode(const struct command *command, struct buffer *out);

/* Also refuses a directory, a mode such as setuid, and a sibling that is no toolchain's product. */
bool output_allowlist_contains(struct span output_allowlist, const struct output *output);

/* For a tool's `list_outputs`. A NULL or empty path adds nothing. */
void output_allowlist_add_file(const char *path, const char *suffix, struct buffer *out);
void output_allowlist_add_stem(const char *stem, struct buffer *out);
void output_allowlist_add_with_siblings(const char *path, struct buffer *out);

/* Into PATH_MAX bytes. Returns false if the path has no last name. */
bool path_without_extension(const char *path, char *ret);
