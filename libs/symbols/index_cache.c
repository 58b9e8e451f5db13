#include "libs/symbols/index_cache.h"

#include <semaphore.h>

/* Its number rises whenever the same files would give another index. */
#define INDEXES_AREA "indexes-1"

struct index_cache {
    struct index_cache_options options;
    struct memo *indexes;
    sem_t free_indexers;
};

static void cached_index_free(struct cached_index *cached) {
    if (!cached)
        return;
    name_cache_free(cached->names);
    mapping_cleanup(&cached->built);
    free(cached->read);
    free(cached);
}
DEFINE_AUTO(cached_index)

static void free_value(void *value) {
    cached_index_free(value);
}

int index_cache_new(const struct index_cache_options *options, struct index_cache **ret) {
    AUTO(memory) struct index_cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    cache->options = *options;
    cache->indexes = memo_new(options->max_memory_bytes, free_value);
    if (!cache->indexes)
        return -ENOMEM;
    sem_init(&cache->free_indexers, 0, options->max_indexers);
    *ret = MOVE(cache);
    return 0;
}

void index_cache_free(struct index_cache *cache) {
    if (!cache)
        return;
    memo_free(cache->indexes);
    sem_destroy(&cache->free_indexers);
    free(cache);
}

/* Returns false if the store has no index there that can be used. */
static bool read_stored(struct blobstore *store, const char *key, struct cached_index *cached,
                        size_t *ret_bytes) {
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    if (store->open(store, key, &reader, NULL) < 0)
        return false;
    AUTO(memory) void *bytes = malloc(reader->size);
    if (!bytes || reader->read(reader, 0, bytes, reader->size, NULL) < 0 ||
        symbol_index_open((struct span){bytes, reader->size}, &cached->index, NULL) < 0)
        return false;
    cached->read = MOVE(bytes);
    *ret_bytes = reader->size;
    return true;
}

static bool read_by_alias(struct blobstore *store, const char *alias, struct cached_index *cached,
                          size_t *ret_bytes) {
    AUTO(buffer) struct buffer key = {0};
    if (!*alias || blobstore_read(store, alias, buffer_sink, &key, NULL) < 0 ||
        buffer_sink(&key, (struct span){"", 1}) < 0)
        return false;
    return read_stored(store, (const char *)key.data, cached, ret_bytes);
}

static int build(struct index_cache *cache, const struct indexer_files *files,
                 struct cached_index *cached, struct error *err) {
    while (sem_wait(&cache->free_indexers) < 0)
        continue;
    int r = indexer_run(cache->options.dir, files, &cached->built, err);
    sem_post(&cache->free_indexers);
    if (r < 0)
        return r;
    return symbol_index_open(cached->built.bytes, &cached->index, err);
}

static int read_or_build(struct index_cache *cache, const struct index_source *source,
                         struct cached_index *cached, size_t *ret_bytes, struct error *err) {
    struct blobstore *store = cache->options.store;
    const char *alias = source->alias.text;
    if (source->files.count == 0)
        return read_by_alias(store, alias, cached, ret_bytes) ? 0 : -ENOENT;
    struct blob_key key = blob_key_of(INDEXES_AREA, source->name);
    if (read_stored(store, key.text, cached, ret_bytes))
        return 0;

    int r = build(cache, &source->files, cached, err);
    if (r < 0)
        return r;
    counter_add(cache->options.built_count, 1);
    /* An index that cannot be stored is still of use. */
    if (blobstore_put(store, key.text, cached->built.bytes, NULL) == 0 && *alias)
        blobstore_put(store, alias, span_of_text(key.text), NULL);
    *ret_bytes = cached->built.bytes.size;
    return 0;
}

struct index_request {
    struct index_cache *cache;
    index_locator *locate;
    void *context;
};

static int load(const void *context, void **ret, size_t *ret_bytes, struct error *err) {
    const struct index_request *request = context;
    struct index_source source = {0};
    int r = request->locate(request->context, &source);
    if (r < 0)
        return r;
    AUTO(cached_index) struct cached_index *cached = calloc(1, sizeof(*cached));
    if (!cached)
        return -ENOMEM;
    size_t index_bytes = 0;
    r = read_or_build(request->cache, &source, cached, &index_bytes, err);
    if (r < 0)
        return r;

    /* Its names may take as much again. */
    cached->names = name_cache_new(index_bytes);
    if (!cached->names)
        return -ENOMEM;
    if (request->cache->options.derive)
        cached->derived = request->cache->options.derive(&cached->index);
    *ret_bytes = 2 * index_bytes;
    *ret = MOVE(cached);
    return 0;
}

int index_cache_get(struct index_cache *cache, const char *key, index_locator *locate,
                    void *context, struct memo_item **ret, struct error *err) {
    struct index_request request = {cache, locate, context};
    return memo_get(cache->indexes, key, load, &request, ret, err);
}
