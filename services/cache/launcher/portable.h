/* A command as it would read in any checkout, and what its flags do with the roots' paths. */
#pragma once

#include "services/cache/action/command.h"
#include "services/cache/action/root.h"

/* Adds the command's own to the uses of each root. `directory` is the working one. Returns the
 * first flag that is not known to be blind to paths, or NULL. */
const char *portable_find_uses(const struct command *command, const char *directory,
                               struct roots *roots);

/* Whether the result is likely to serve other checkouts. Call it after the above. */
bool portable_is_likely(const struct command *command, const struct roots *roots,
                        const char *directory);

/* Appends a query's command (protocol.h) with marks in the place of the roots. */
void portable_encode(struct span command, const struct roots *roots, struct buffer *out);
