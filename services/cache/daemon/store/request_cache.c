/* A table that cannot grow drops the item, and does not end the daemon. */
#define HASH_NONFATAL_OOM 1

#include "services/cache/daemon/store/request_cache.h"

#include <pthread.h>

struct request_cache {
    int dir_fd;
    size_t max_bytes;
    pthread_mutex_t mutex;
    size_t bytes;
    struct entry_list *lists; /* in order of their return, so the least recently used is first */
};

int request_cache_new(int dir_fd, size_t max_bytes, struct request_cache **ret) {
    struct request_cache *cache = malloc(sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    *cache = (struct request_cache){dir_fd, max_bytes, .mutex = PTHREAD_MUTEX_INITIALIZER};
    *ret = cache;
    return 0;
}

void request_cache_free(struct request_cache *cache) {
    if (cache)
        request_cache_clear(cache);
    free(cache);
}

static struct entry_list *find(struct request_cache *cache, const struct digest *key) {
    struct entry_list *list;
    HASH_FIND(hh, cache->lists, key, sizeof(*key), list);
    return list;
}

static struct entry_list *take_out(struct request_cache *cache, struct entry_list *list) {
    if (list) {
        HASH_DEL(cache->lists, list);
        cache->bytes -= entry_list_memory_bytes(list);
    }
    return list;
}

static void shrink_to(struct request_cache *cache, size_t max_bytes) {
    while (cache->lists && cache->bytes > max_bytes)
        entry_list_free(take_out(cache, cache->lists));
}

int request_cache_take(struct request_cache *cache, const struct digest *key,
                       struct entry_list **ret) {
    pthread_mutex_lock(&cache->mutex);
    struct entry_list *list = take_out(cache, find(cache, key));
    pthread_mutex_unlock(&cache->mutex);
    if (!list)
        return entry_list_load(cache->dir_fd, key, ret);
    *ret = list;
    return 0;
}

void request_cache_return(struct request_cache *cache, struct entry_list *list,
                          bool has_new_entry) {
    pthread_mutex_lock(&cache->mutex);
    struct entry_list *other = find(cache, &list->key);
    if (list->count > 0 && (!other || has_new_entry)) {
        entry_list_free(take_out(cache, other));
        HASH_ADD(hh, cache->lists, key, sizeof(list->key), list);
        if (list->hh.tbl)
            cache->bytes += entry_list_memory_bytes(MOVE(list));
        shrink_to(cache, cache->max_bytes);
    }
    pthread_mutex_unlock(&cache->mutex);
    entry_list_free(list);
}

void request_cache_clear(struct request_cache *cache) {
    pthread_mutex_lock(&cache->mutex);
    shrink_to(cache, 0);
    pthread_mutex_unlock(&cache->mutex);
}
