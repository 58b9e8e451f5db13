/* Takes in a command that has run.
 *
 * 1. Its inputs are checked for changes since the observer saw them, and hashed (finalize_entry.h).
 * 2. Its outputs are copied into the store, and checked for other writers (output_watch.h).
 * 3. The entry is published to each source (entry_source.h).
 *
 * A run that fails any step is counted as uncached, under its reason. */
#pragma once

#include "services/cache/daemon/cache.h"

/* Stores a run and counts a miss, or counts the reason not to. Fails only where the user should
 * hear of it. */
int cache_store(struct cache *cache, struct record *record, struct error *err);
/* The miss's cause holds the reason. */
void cache_count_uncached(struct cache *cache, const struct miss *miss);
