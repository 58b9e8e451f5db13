#include "libs/symbols/name_cache.h"

#include "libs/base/cleanup.h"
#include "libs/base/id_map.h"
#include "libs/base/lock.h"
#include "libs/base/utf8.h"
#include "libs/base/vector.h"
#include "libs/symbols/demangle.h"

struct name_cache {
    size_t max_bytes;
    pthread_mutex_t mutex; /* guards all below */
    struct id_map indexes; /* by where the index has the name */
    VECTOR(const char *) names;
    struct arena texts;
};

struct name_cache *name_cache_new(size_t max_bytes) {
    struct name_cache *cache = malloc(sizeof(*cache));
    if (cache)
        *cache = (struct name_cache){max_bytes, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return cache;
}

void name_cache_free(struct name_cache *cache) {
    if (!cache)
        return;
    id_map_cleanup(&cache->indexes);
    vector_cleanup(&cache->names);
    arena_cleanup(&cache->texts);
    free(cache);
}

static const char *find(struct name_cache *cache, const char *name) {
    HOLD(&cache->mutex);
    uint32_t index = id_map_find(&cache->indexes, (uintptr_t)name);
    return index == ID_NONE ? NULL : cache->names.items[index];
}

static const char *keep(struct name_cache *cache, const char *name, const char *text) {
    HOLD(&cache->mutex);
    const char *copy =
        cache->texts.total_bytes < cache->max_bytes ? arena_strdup(&cache->texts, text) : NULL;
    if (copy && vector_push(&cache->names, copy) == 0)
        id_map_set(&cache->indexes, (uintptr_t)name, (uint32_t)cache->names.count - 1);
    return copy;
}

const char *name_cache_demangle(struct name_cache *cache, const char *name, struct arena *spare) {
    const char *known = is_mangled(name) ? find(cache, name) : name;
    if (known)
        return known;
    char storage[4096];
    AUTO(buffer) struct buffer text = BUFFER_ON(storage);
    demangle(name, &text);
    if (text.failed)
        return NULL;
    utf8_repair((char *)text.data);
    return keep(cache, name, (char *)text.data) ?: arena_strdup(spare, (char *)text.data);
}
