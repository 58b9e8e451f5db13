/* Puts a stored result in place.
 *
 * The launcher does this, not the daemon: a daemon that was given up on and wakes later can then
 * never write over a newer output, and files get the build's own umask, groups and limits.
 *
 * 1. Each output that the tool would create anew is made under a temporary name beside its place:
 *    as a reflink, from a spare copy (spare.h), or as a copy. So it shares no inode with the store.
 * 2. All bytes are checked against their checksum. Up to here, giving up leaves no trace.
 * 3. The new files take their names, and those that the tool writes in place are written.
 *
 * Every delivery verifies the checksum, at about 0.25 ms for each MB. That also catches a file that
 * a crash has left incomplete, so the store never needs fsync.
 *
 * Outputs are copies because a hard link shows: gzip refuses such a file, and a write through an
 * old descriptor reaches another checkout. With `may_link`, a large stored file is hard-linked all
 * the same, to one output at a time. */
#pragma once

#include <sys/types.h>

#include "services/cache/launcher/daemon.h"

struct confinement;

struct delivery_options {
    const struct daemon *daemon;
    mode_t umask;
    bool may_link;          /* KILN_HARD_LINK */
    bool is_under_fakeroot; /* see fakeroot.h */
    /* A step's, and else NULL. Its result is a tree, which goes the way of tree_delivery.h. */
    const struct confinement *confinement;
};

/* Fills in the outcome, the counts and the times of `delivery`, and the text for each stream.
 * Unless the outcome is DELIVERY_DONE, the tool must run. */
void deliver(const struct delivery_options *options, const struct result *result,
             struct buffer *streams, struct delivery *delivery);

/* The path of a stored file, in PATH_MAX bytes. */
int stored_path(const struct daemon *daemon, const struct artifact *artifact, char *ret);

/* Before the tool runs after all: removes those of the outputs that it would create anew. */
void outputs_remove(const struct output *outputs, size_t count);
