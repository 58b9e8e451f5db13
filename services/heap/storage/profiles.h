/* All the profiles that the service has: in this machine's sessions, and stored in KILN_DIR/heap/v1
 * or in a bucket's PREFIX/heap/v1. Profile ID is these objects:
 *
 *     summaries/ID        profile_encode, without the processes
 *     processes/ID        the same with them
 *     stacks/ID-PROCESS   stacks_encode, for each process that has any
 *
 * blobstore/order.h puts the summaries in order.
 *
 * The summary is written last and removed first, so a profile is there whole or not at all. A
 * session is removed only after that. All of this is safe for any thread. */
#pragma once

#include "libs/base/memo.h"
#include "libs/blobstore/backends.h"
#include "libs/blobstore/order.h"
#include "libs/blobstore/sweeper.h"
#include "services/heap/storage/profile.h"

struct profiles_options {
    const char *dir; /* KILN_DIR */
    struct bucket bucket;
    struct retention retention;
    uint64_t max_cache_bytes;
    struct flag_list debug_dirs;
};

#define HEAP_COUNTERS(X)       \
    X(collected_profile_count) \
    X(collected_process_count) \
    X(killed_process_count)    \
    X(unseen_process_count)    \
    X(failed_collection_count) \
    X(imported_profile_count)  \
    X(expired_profile_count)   \
    X(built_index_count)

/* Zero is one that is not open. It must not move. */
struct profiles {
    const struct profiles_options *options;
    char dir[PATH_MAX]; /* also for files with no name */
    char sessions_dir[PATH_MAX];
    struct blobstore *store;
    struct blobstore *cache;
    struct symbolizer *symbolizer;
    struct memo *briefs;
    /* Removes those that are too old, the oldest of those that take too much room, and what a
     * killed import left. The newest is never removed for its size, nor are others
     * for one that is above the limit by itself. */
    struct sweeper sweeper;
    struct {
#define X(name) uint64_t name;
        HEAP_COUNTERS(X)
#undef X
    } counters;
    struct blob_counters blob_counters;
};

int profiles_init(struct profiles *profiles, const struct profiles_options *options,
                  struct error *err);
void profiles_cleanup(struct profiles *profiles);

/* Each once, the newest first. */
int profiles_list(struct profiles *profiles, placed_id_list *ret, struct error *err);

/* `id` may be "latest". A stored profile has its processes only `with_processes`. */
int profiles_open(struct profiles *profiles, const char *id, bool with_processes,
                  struct profile *ret, struct error *err);
/* For a profile that is not stored, this brings the process up to date too. */
int profiles_load(struct profiles *profiles, struct profile *profile, HEAP(Process) * process,
                  struct stacks *ret, struct error *err);

/* Stores a process's stacks; then the processes; and last the summary. They add to `size_bytes`. */
int profiles_put_stacks(struct profiles *profiles, struct profile *profile,
                        const HEAP(Process) * process, struct span object, struct error *err);
int profiles_put_processes(struct profiles *profiles, struct profile *profile, struct error *err);
int profiles_put_summary(struct profiles *profiles, const struct profile *profile,
                         struct error *err);
/* Returns 1 or 0. */
int profiles_has_stored(struct profiles *profiles, const char *id, struct error *err);

int profiles_remove(struct profiles *profiles, const char *id, struct error *err);

/* Of the stored ones that it can read. */
int profiles_count(struct profiles *profiles, struct census *ret, struct error *err);
