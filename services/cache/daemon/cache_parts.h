/* What the core is made of. Only its own files include this. */
#pragma once

#include "services/cache/daemon/archive/archives.h"
#include "services/cache/daemon/checkouts/other_checkouts.h"
#include "services/cache/daemon/explain/build_files.h"
#include "services/cache/daemon/explain/miss_log.h"
#include "services/cache/daemon/local_entries.h"
#include "services/cache/daemon/remote/remotes.h"
#include "services/cache/daemon/validate/output_watch.h"
#include <stdatomic.h>

enum {
    ENTRY_SOURCE_COUNT = 4,
};

struct cache {
    char *dir;
    int dir_fd;
    struct checksum processor;
    atomic_bool is_unwritable; /* as the latest entry has found */
    struct local_store *store;
    struct validator validator;
    struct output_watch *outputs;
    struct miss_log misses;
    struct build_files builds;

    struct local_entries local_entries;
    struct other_checkouts other_checkouts;
    struct archives archives;
    struct remotes *remotes;
    /* Those four, nearest first. The first is always the local one. */
    struct entry_source *sources[ENTRY_SOURCE_COUNT];
};

/* Adds what the launcher leaves to the daemon: the processor, since CPUID is then asked just once,
 * and the operand's digest. */
void cache_complete_query(const struct cache *cache, struct query *query);
