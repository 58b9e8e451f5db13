/* All the profiles that the service has: in this machine's sessions, and stored in KILN_DIR/heap/v1
 * or in a bucket's PREFIX/heap/v1. Profile ID is these objects:
 *
 *     summaries/ID        profile_encode, without the processes
 *     processes/ID        the same with them
 *     stacks/ID-PROCESS   stacks_encode, for each process that has any
 *
 * The catalog keeps them in order, and removes old ones. A session is removed only after its
 * profile is in the catalog. All of this is safe for any thread.
 *
 * Profiles are stored with their functions' names, because a build's binaries are soon gone, and a
 * farm's replicas never had them. */
#pragma once

#include "libs/catalog/catalog.h"
#include "libs/catalog/stores.h"
#include "services/heap/storage/profile.h"

struct profiles_options {
    struct stores_options stores;
    struct retention retention;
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
    char sessions_dir[PATH_MAX];
    struct stores stores;
    struct catalog *catalog; /* whose pending entries are the sessions */
    struct symbolizer *symbolizer;
    struct {
#define X(name) uint64_t name;
        HEAP_COUNTERS(X)
#undef X
    } counters;
};

int profiles_init(struct profiles *profiles, const struct profiles_options *options,
                  struct error *err);
void profiles_cleanup(struct profiles *profiles);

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
