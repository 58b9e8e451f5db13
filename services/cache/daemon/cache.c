#include "services/cache/daemon/cache.h"

#include <fcntl.h>
#include <limits.h>

#include "libs/base/sha256.h"
#include "services/cache/daemon/cache_parts.h"

enum {
    DEFAULT_MAX_MEMORY_BYTES = 32 << 20,
    /* A larger file is no probe, and a daemon that has just started would be slow to hash it. */
    MAX_KEYED_OPERAND_BYTES = 1 << 20,
};

static int open_sources(struct cache *cache) {
    cache->local_entries = local_entries_of(cache->store, &cache->validator);
    cache->other_checkouts = other_checkouts_of(cache->store);
    int r = remotes_new(cache->store, &cache->validator, &cache->remotes);
    if (r < 0)
        return r;
    cache->sources[0] = &cache->local_entries.source;
    cache->sources[1] = &cache->other_checkouts.source;
    cache->sources[2] = &cache->archives.source;
    cache->sources[3] = remotes_source(cache->remotes);
    return 0;
}

static int open_parts(struct cache *cache, const struct cache_options *options) {
    cache->dir_fd = open(options->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cache->dir_fd < 0)
        return negative_errno();
    cache->dir = strdup(options->dir);
    if (!cache->dir)
        return -ENOMEM;
    cache->processor = options->processor;
    cache->misses = (struct miss_log){cache->dir_fd, PTHREAD_MUTEX_INITIALIZER,
                                      .released = PTHREAD_COND_INITIALIZER};
    cache->builds.mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    struct local_store_options store = {
        .dir_fd = cache->dir_fd,
        .max_memory_bytes = options->max_memory_bytes ?: DEFAULT_MAX_MEMORY_BYTES,
        .max_size_bytes = options->max_size_bytes,
        .cold_seconds = options->cold_seconds,
    };
    int r = local_store_new(&store, &cache->store);
    if (r < 0)
        return r;
    r = validator_init(&cache->validator, options->disk ?: &real_disk, cache->store);
    if (r < 0)
        return r;
    r = output_watch_new(&cache->outputs);
    if (r < 0)
        return r;
    cache->archives =
        archives_of(cache->dir_fd, cache->store, &cache->validator, options->max_size_bytes);
    return open_sources(cache);
}

int cache_open(const struct cache_options *options, struct cache **ret, struct error *err) {
    AUTO(cache) struct cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    int r = open_parts(cache, options);
    if (r < 0)
        return error_wrap(err, r, "open the cache in %s", options->dir);
    *ret = MOVE(cache);
    return 0;
}

void cache_free(struct cache *cache) {
    if (!cache)
        return;
    remotes_free(cache->remotes);
    /* The validator may hash for seconds as it ends, and the daemon may be killed meanwhile. */
    if (cache->store)
        cache_save_counters(cache);
    use_log_cleanup(&cache->archives.uses);
    build_files_cleanup(&cache->builds);
    output_watch_free(cache->outputs);
    validator_cleanup(&cache->validator);
    local_store_free(cache->store);
    fd_cleanup(&cache->dir_fd);
    free(cache->dir);
    free(cache);
}

static struct digest digest_of_operand(const struct validator *validator,
                                       const struct query *query) {
    if (query->input.size > 0)
        return sha256_of(query->input);
    char path[PATH_MAX];
    char real[PATH_MAX];
    struct stamp stamp;
    if (!query_locate_operand(query, path) || validator->disk->look(path, &stamp) < 0)
        return (struct digest){0};
    bool is_link = S_ISLNK(stamp.mode);
    if (is_link && (!realpath(path, real) || validator->disk->look(real, &stamp) < 0))
        return (struct digest){0};
    struct file_facts facts;
    if (!S_ISREG(stamp.mode) || stamp.size > MAX_KEYED_OPERAND_BYTES ||
        metadata_cache_get(validator->metadata, is_link ? real : path, &stamp, &facts) < 0)
        return (struct digest){0};
    return facts.digest;
}

void cache_complete_query(const struct cache *cache, struct query *query) {
    query->conditions.values[CONDITION_PROCESSOR] = cache->processor;
    query->operand_digest = digest_of_operand(&cache->validator, query);
}

/* --- For a run that is under way. */

void cache_expect_run(struct cache *cache) {
    input_watch_take_events(cache->validator.watch);
}

int cache_unshare(struct cache *cache, const char *path) {
    return local_store_unshare(cache->store, path);
}

int cache_watch(struct cache *cache, uint64_t run_id, const char *path, bool is_renamed,
                struct error *err) {
    int r = output_watch_add(cache->outputs, run_id, path, is_renamed);
    if (r == -EMFILE || r == -ENOSPC)
        return error_set(err, r, "no output can be watched: raise fs.inotify.max_user_%s",
                         r == -EMFILE ? "instances" : "watches");
    return r < 0 ? error_wrap(err, r, "watch %s", path) : 0;
}

int cache_digest(struct cache *cache, const char *path, const struct stamp *stamp,
                 struct digest *ret) {
    struct stamp now;
    struct file_facts facts;
    if (cache->validator.disk->look(path, &now) < 0 || !stamp_equal(&now, stamp))
        return -ESTALE;
    int r = input_watch_add(cache->validator.watch, path);
    if (r < 0)
        return r;
    r = metadata_cache_get(cache->validator.metadata, path, stamp, &facts);
    if (r < 0)
        return r;
    *ret = facts.digest;
    return 0;
}

/* --- The store as a whole. */

struct counters *cache_counters(struct cache *cache) {
    return local_store_counters(cache->store);
}

struct archives *cache_archives(struct cache *cache) {
    return &cache->archives;
}

struct remotes *cache_remotes(struct cache *cache) {
    return cache->remotes;
}

struct miss_log *cache_misses(struct cache *cache) {
    return &cache->misses;
}

int cache_save_counters(struct cache *cache) {
    use_log_save(&cache->archives.uses);
    return local_store_save_counters(cache->store);
}

int cache_measure(struct cache *cache, struct store_usage *ret, struct error *err) {
    int r = local_store_measure(cache->store, ret);
    return r < 0 ? error_wrap(err, r, "measure %s/cache", cache->dir) : 0;
}

int cache_clear(struct cache *cache, struct store_usage *ret, struct error *err) {
    int r = local_store_clear(cache->store, ret);
    return r < 0 ? error_wrap(err, r, "clear %s/cache", cache->dir) : 0;
}

int cache_verify(struct cache *cache, struct verify_report *ret, struct error *err) {
    int r = local_store_verify(cache->store, ret);
    return r < 0 ? error_wrap(err, r, "verify %s/cache", cache->dir) : 0;
}
