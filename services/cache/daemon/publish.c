#include "services/cache/daemon/publish.h"

#include "libs/base/sha256.h"
#include "services/cache/daemon/cache_parts.h"
#include "services/cache/daemon/explain/history.h"
#include "services/cache/daemon/remote/remote_entry.h"

void cache_note_use(struct cache *cache, const struct query *query, const struct entry_use *use) {
    for (size_t i = 0; i < ENTRY_SOURCE_COUNT; i++)
        if (cache->sources[i]->note_use)
            cache->sources[i]->note_use(cache->sources[i], query, use);
}

int cache_publish(struct cache *cache, enum publication_kind kind, const struct search *search,
                  const struct result *result, struct entry *entry) {
    entry->shared = remote_name_of(&cache->validator, search, &entry->inputs, result);
    struct publication publication = {
        .kind = kind,
        .search = search,
        .key = query_key(&search->query, search->query.command),
        .result = result,
        .entry = entry,
        .identity = entry->identity,
        .shared = entry->shared,
    };
    for (size_t i = 0; i < ENTRY_SOURCE_COUNT; i++) {
        int r = cache->sources[i]->publish(cache->sources[i], &publication);
        if (r < 0)
            return r;
    }
    history_add(cache->store, search);
    cache_note_use(cache, &search->query,
                   &(struct entry_use){publication.key, publication.identity, publication.shared});
    return 0;
}
