/* The compile cache's core. It knows nothing of sockets or gRPC, and is safe for any thread.
 *
 * This file opens the cache and looks after it. lookup.h finds hits, and store_run.h takes in
 * misses. */
#pragma once

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "services/cache/action/protocol.h"
#include "services/cache/daemon/explain/miss_log.h"
#include "services/cache/daemon/store/counters.h"
#include "services/cache/daemon/store/usage.h"

struct cache_options {
    const char *dir;           /* KILN_DIR */
    const struct disk *disk;   /* default: the real one */
    struct checksum processor; /* of processor.h */
    size_t max_memory_bytes;   /* of the request cache. Default 32 MiB */
    uint64_t max_size_bytes;   /* of the store. Default: no limit */
    uint32_t cold_seconds;     /* of disuse before compression. Default: never */
};

struct cache;
int cache_open(const struct cache_options *options, struct cache **ret, struct error *err);
/* Saves the counters. Accepts NULL. */
void cache_free(struct cache *cache);
DEFINE_AUTO(cache)

/* A launcher may be about to run its tool. */
void cache_expect_run(struct cache *cache);

/* For the observer: see recorder.h. */
int cache_unshare(struct cache *cache, const char *path);
int cache_watch(struct cache *cache, uint64_t run_id, const char *path, bool is_renamed,
                struct error *err);
int cache_digest(struct cache *cache, const char *path, const struct stamp *stamp,
                 struct digest *ret);

struct counters *cache_counters(struct cache *cache);
struct archives *cache_archives(struct cache *cache);
struct remotes *cache_remotes(struct cache *cache);
struct miss_log *cache_misses(struct cache *cache);
/* Also saves the log of this job's uses. */
int cache_save_counters(struct cache *cache);

int cache_measure(struct cache *cache, struct store_usage *ret, struct error *err);
/* Gives what it removed. */
int cache_clear(struct cache *cache, struct store_usage *ret, struct error *err);
int cache_verify(struct cache *cache, struct verify_report *ret, struct error *err);
