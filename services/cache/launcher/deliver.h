/* Puts a stored result in place.
 *
 * The launcher does this, not the daemon: a daemon that was given up on and wakes later can then
 * never write over a newer output, and files get the build's own umask, groups and limits.
 *
 * Every stored file is checked against its checksum each time. One that the tool would create anew
 * is reflinked, or else lent as a hard link, to one output at a time. The rest are copied. */
#pragma once

#include <sys/types.h>

#include "services/cache/common/protocol.h"

/* Fills in the outcome, the counts and the times of `delivery`, and the text for each stream.
 * Unless the outcome is DELIVERY_DONE, the tool must run. */
void deliver(const char *kiln_dir, const struct result *result, mode_t umask,
             struct buffer *streams, struct delivery *delivery);
