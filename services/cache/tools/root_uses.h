/* What a command's flags do with the paths of its roots.
 *
 * A flag is blind if the tool, because of it, does nothing with a file's path but open the file or
 * copy the path whole into an output, where a search finds it. Others match paths against patterns
 * (-fsanitize-ignorelist), hash them (-fprofile-use, -fsanitize=hwaddress), cut them, sort by them
 * or lay text out around them. New compilers bring new flags of that sort, so each tool lists the
 * blind ones: a flag that the list lacks costs hits in other checkouts, and never a
 * wrong result. */
#pragma once

#include "services/cache/tools/command.h"

struct command_context {
    const char *directory; /* the working one */
    struct span input;     /* the source that comes on standard input */
    bool has_merged_streams;
};

/* Adds the command's own to the uses of each root. Returns the first flag that is not known to be
 * blind to paths, or NULL. */
const char *root_uses_add(const struct command *command, const struct command_context *context,
                          struct roots *roots);

/* Whether the result is likely to serve other checkouts. Call it after the above. */
bool root_uses_allow_sharing(const struct command *command, const struct roots *roots,
                             const char *directory);
