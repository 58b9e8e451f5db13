/* The compile cache's core. It knows nothing of sockets or gRPC, and is safe for any thread. */
#pragma once

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "services/cache/common/protocol.h"
#include "services/cache/counters.h"
#include "services/cache/store_files.h"

struct cache_options {
    const char *dir;           /* KILN_DIR */
    const struct disk *disk;   /* default: the real one */
    struct checksum processor; /* of processor.h */
    size_t max_memory_bytes;   /* of the request cache. Default 32 MiB */
};

struct cache;
int cache_open(const struct cache_options *options, struct cache **ret, struct error *err);
/* Saves the counters. Accepts NULL. */
void cache_free(struct cache *cache);
DEFINE_AUTO(cache)

/* On a hit, returns 1 and appends the encoded result. Adds its phases to `tally`, which the caller
 * counts once the launcher has delivered. */
int cache_lookup(struct cache *cache, const struct query *query, struct buffer *result,
                 struct tally *tally);

/* Stores a run and counts a miss, or counts the reason not to. Fails only where the user should
 * hear of it. */
int cache_store(struct cache *cache, const struct record *record, struct error *err);

int cache_unshare(struct cache *cache, const char *path);

struct counters *cache_counters(struct cache *cache);
void cache_count_uncached(struct cache *cache, enum reason reason);
int cache_save_counters(struct cache *cache);

struct cache_usage {
    struct usage commands;
    struct usage artifacts;
};
int cache_measure(struct cache *cache, struct cache_usage *ret, struct error *err);
/* Gives what it removed. */
int cache_clear(struct cache *cache, struct cache_usage *ret, struct error *err);
