/* What a build asked of the shared store, in its log.
 *
 * The cache's daemon appends a record at the end of a build that has KILN_REMOTE, and one after its
 * uploads, which follows the build's finish. They add up. */
#pragma once

#include "libs/build_log/log.h"

struct store_use {
    uint64_t wait_ns; /* summed over the commands, hits and misses */
    uint64_t lookup_count;
    uint64_t skipped_count; /* commands that did not ask, because running was quicker */
    uint64_t hit_count;
    uint64_t download_bytes;
    uint64_t upload_bytes;
    uint64_t prefetched_count;
    uint64_t prefetched_bytes;
    uint64_t prefetch_used_count;
    uint64_t prefetch_used_bytes;
};

/* The names are those of StoreUse in build.proto, and the order is stored. */
#define STORE_USE_MEMBERS(X) \
    X(wait_ns)               \
    X(lookup_count)          \
    X(skipped_count)         \
    X(hit_count)             \
    X(download_bytes)        \
    X(upload_bytes)          \
    X(prefetched_count)      \
    X(prefetched_bytes)      \
    X(prefetch_used_count)   \
    X(prefetch_used_bytes)

/* Appends a whole record. */
void build_log_put_store_use(struct buffer *out, const struct store_use *use);
/* Reads a body. */
struct store_use build_log_get_store_use(struct cursor *in);
