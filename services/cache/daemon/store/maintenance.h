/* Keeps the store within its limit, compresses what has gone cold, and has spares made. All happen
 * in threads of their own that take no lock that a compile needs: whoever finds a file gone has a
 * miss.
 *
 * The store has no index, so eviction works from the files themselves:
 *
 * 1. Hits note the files that they use, and once a second those files' times are set.
 * 2. The store's size is estimated as that at the latest walk, plus all that was written since.
 * 3. When the estimate passes the limit, a walk finds the least recently used files and removes
 *    enough to free a tenth of the limit. So one walk is needed for each tenth that is written. */
#pragma once

#include "libs/base/cleanup.h"
#include "libs/base/digest.h"
#include "services/cache/action/result.h"
#include "services/cache/daemon/store/counters.h"

struct maintenance_options {
    int dir_fd; /* KILN_DIR */
    struct counters *counters;
    uint64_t max_size_bytes; /* 0 for no limit */
    uint32_t cold_seconds;   /* 0 to compress nothing */
};

struct maintenance;
int maintenance_new(const struct maintenance_options *options, struct maintenance **ret);
/* Accepts NULL. */
void maintenance_free(struct maintenance *maintenance);
DEFINE_AUTO(maintenance)

/* local_store.h describes these two. */
const char *maintenance_why_too_large(struct maintenance *maintenance, uint64_t bytes);
bool maintenance_has_room(struct maintenance *maintenance, uint64_t bytes);
/* A hit has used that file. Marking it so waits for a batch. */
void maintenance_note_use(struct maintenance *maintenance, const char *area,
                          const struct digest *name);
/* See spares.h. */
void maintenance_order_spare(struct maintenance *maintenance, const struct artifact *artifact);
/* The store has grown by that much, at most. */
void maintenance_note_growth(struct maintenance *maintenance, uint64_t bytes);
