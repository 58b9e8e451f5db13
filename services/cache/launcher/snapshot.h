/* What a stored result or a run has left, in a form in which two can be compared. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/vector.h"
#include "services/cache/executor/executor.h"
#include "services/cache/launcher/daemon.h"

/* An output or a stream. */
struct snapshot_item {
    const char *name;
    unsigned kind; /* of action/tree.h */
    uint32_t mode;
    uint64_t size;
    struct checksum checksum;
    /* Its bytes are at `offset` in that file, or else in memory. */
    const char *file;
    uint64_t offset;
    const void *bytes;
};

/* Zero is an empty one. AUTO(snapshot) releases one. */
struct snapshot {
    struct arena arena;
    VECTOR(struct snapshot_item) items; /* by name */
    unsigned exit_status;
};

void snapshot_cleanup(struct snapshot *snapshot);

/* These fail if a file cannot be read, or a stored one is damaged. The snapshot is zero, and needs
 * its cleanup either way. */
int snapshot_of_hit(const struct daemon *daemon, const struct result *result, bool has_streams,
                    struct snapshot *snapshot);
int snapshot_of_run(const struct execution *run, const struct result *result, bool has_streams,
                    struct snapshot *snapshot);

/* Returns whether they differ, and then appends the first difference for people: which file, at
 * which byte, and what each has there. That takes the files to be still as they were. */
bool snapshots_differ(const struct snapshot *old, const struct snapshot *new, struct buffer *out);
