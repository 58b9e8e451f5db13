/* Tells each source of entries about a new one. */
#pragma once

#include "services/cache/daemon/entry_source.h"

struct cache;
/* Takes the entry, also on failure. Its artifacts, those of `result`, are in the local store. */
int cache_publish(struct cache *cache, enum publication_kind kind, const struct search *search,
                  const struct result *result, struct entry *entry);

/* Tells each source of entries. cache_publish does that by itself. */
void cache_note_use(struct cache *cache, const struct query *query, const struct entry_use *use);
