/* Takes in a command that has run.
 *
 * 1. The build's own inputs are checked for changes since the observer saw them, and hashed
 *    (finalize_entry.h).
 * 2. Its outputs are copied into the store, and checked for other writers (output_watch.h).
 * 3. The launcher is let go, since the build can now do as it likes with those files.
 * 4. The toolchain's files, which are most of the inputs, are checked and hashed.
 * 5. The entry is published to each source (entry_source.h).
 *
 * A run that fails any step is counted as uncached, under its reason. */
#pragma once

#include "services/cache/daemon/cache.h"

/* Whoever waits for the run to be stored. */
struct waiter {
    /* It need wait no longer. Called at most once, with the cause of the miss. */
    void (*let_go)(struct waiter *waiter, const struct cause *cause);
};

/* Stores a run and counts a miss, or counts the reason not to. Fails only where the user should
 * hear of it. `waiter` may be NULL. */
int cache_store(struct cache *cache, struct record *record, struct waiter *waiter,
                struct error *err);
/* Counts an audit, and removes the entry that it has found wrong. */
void cache_take_audit(struct cache *cache, struct audit_report *report);
/* The miss's cause holds the reason. */
void cache_count_uncached(struct cache *cache, const struct miss *miss);
