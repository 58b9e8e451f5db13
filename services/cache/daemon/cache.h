/* The compile cache's core. It knows nothing of sockets or gRPC, and is safe for any thread. */
#pragma once

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "services/cache/action/expansion.h"
#include "services/cache/action/protocol.h"
#include "services/cache/daemon/explain/miss_log.h"
#include "services/cache/daemon/store/counters.h"
#include "services/cache/daemon/store/verify.h"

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

/* Zero is one to fill in. The caller releases the buffers. */
struct hit {
    struct digest key;
    struct buffer result; /* encoded */
    struct buffer inputs; /* for a build's log */
    struct tally tally;   /* the daemon's phases */
};

/* These return 1 on a hit, which counts once it has been delivered. See protocol.h. */
int cache_lookup(struct cache *cache, const struct query *query, struct hit *hit);
int cache_search(struct cache *cache, const struct search *request, struct expander *expander,
                 struct hit *hit, struct cause *ret_cause, struct error *notice);
void cache_count_hit(struct cache *cache, const struct hit *hit, const struct delivery *delivery);

/* Stores a run and counts a miss, or counts the reason not to. Fails only where the user should
 * hear of it. */
int cache_store(struct cache *cache, struct record *record, struct error *err);
/* The miss's cause holds the reason. */
void cache_count_uncached(struct cache *cache, const struct miss *miss);

/* A launcher may be about to run its tool. */
void cache_expect_run(struct cache *cache);

/* For the observer: see recorder.h. */
int cache_unshare(struct cache *cache, const char *path);
int cache_watch(struct cache *cache, uint64_t run_id, const char *path, bool is_renamed,
                struct error *err);
int cache_digest(struct cache *cache, const char *path, const struct stamp *stamp,
                 struct digest *ret);

struct counters *cache_counters(struct cache *cache);
struct farm *cache_farm(struct cache *cache);
struct miss_log *cache_misses(struct cache *cache);
int cache_save_counters(struct cache *cache);

struct cache_usage {
    struct usage commands;
    struct usage artifacts;
    struct usage spares;
    struct usage hints;
};

static inline uint64_t cache_usage_bytes(const struct cache_usage *usage) {
    return usage->commands.bytes + usage->artifacts.bytes + usage->spares.bytes +
           usage->hints.bytes;
}

int cache_measure(struct cache *cache, struct cache_usage *ret, struct error *err);
/* Gives what it removed. */
int cache_clear(struct cache *cache, struct cache_usage *ret, struct error *err);
int cache_verify(struct cache *cache, struct verdict *ret, struct error *err);
