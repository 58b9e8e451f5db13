#include "services/cache/daemon/publish.h"

#include "libs/base/sha256.h"
#include "services/cache/daemon/cache_parts.h"
#include "services/cache/daemon/explain/history.h"

int cache_publish(struct cache *cache, enum publication_kind kind, const struct search *search,
                  const struct result *result, struct entry *entry) {
    struct publication publication = {
        .kind = kind,
        .search = search,
        .key = query_key(&search->query, search->query.command),
        .result = result,
        .entry = entry,
        .identity = entry->identity,
        .conditions = entry->inputs.relevant,
    };
    for (size_t i = 0; i < ENTRY_SOURCE_COUNT; i++) {
        int r = cache->sources[i]->publish(cache->sources[i], &publication);
        if (r < 0)
            return r;
    }
    history_add(cache->store, search);
    return 0;
}
