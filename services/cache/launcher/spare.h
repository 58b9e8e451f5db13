/* Takes a spare: a copy of a stored file that the daemon has made ahead of time (spares.h).
 *
 * The rename comes first. It takes the copy out of the store, so that of two launchers only one
 * gets it, and all that is checked afterwards holds for the file that is delivered. */
#pragma once

#include "libs/base/staged_file.h"
#include "services/cache/action/result.h"

/* `file` is new and empty, beside the output's place. */

/* Whether a spare of that stored file could stand in for it. */
bool spare_would_fit(int stored_fd, const struct staged_file *file);

/* Puts a spare in the place of `file`, or leaves that as it is. Returns -ENOENT if
 * there is none, or -EBADMSG if it was damaged. Any other error would meet the next spare too. */
int spare_take(const char *kiln_dir, const struct artifact *artifact, struct staged_file *file);
