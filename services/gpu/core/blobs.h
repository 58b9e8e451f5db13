/* Resident blobs: read-only buffers that are known by their SHA-256, and common to all clients.
 * Safe for any thread. */
#pragma once

#include <pthread.h>

#include "libs/base/buffer.h"
#include "libs/base/digest_name.h"
#include "libs/base/vector.h"
#include "services/gpu/core/result.h"

/* Passes a blob's bytes to `sink`. */
struct blob_source {
    int (*pour)(void *context, const struct digest_name *key, span_sink *sink, void *sink_context,
                struct error *err);
    void *context;
};

struct blob_info {
    struct digest digest;
    uint64_t size;
    bool is_pinned;
    bool is_in_use;
    uint64_t hit_count;
    int64_t used_ns;
};

struct blob_totals {
    uint64_t hit_count;
    uint64_t load_count;
    uint64_t eviction_count;
    uint64_t bytes;
    uint64_t pinned_bytes;
    uint64_t evictable_bytes; /* of whole blocks */
    uint32_t count;
    uint32_t pinned_count;
};

/* Set the first four. */
struct blobs {
    pthread_mutex_t lock;
    pthread_cond_t loaded;
    enum kiln_gpu_memory memory;
    uint64_t max_pinned_bytes; /* 0 for half of the budget */
    struct blob *table;        /* the least recently used first */
    struct blob_load *loads;
    struct blob_totals totals;
};

/* A hold on a blob, which is not evicted meanwhile. AUTO(blob_use) releases one. */
struct blob_use {
    struct kiln_gpu_buffer *buffer; /* NULL for the empty blob */
    struct blob_info info;
    bool was_resident;
};
void blob_use_cleanup(struct blob_use *use);

/* One that is not resident comes from `source`, if there is one and the key has a size; else that
 * is -ENOENT. Of those that want the same blob at once, one loads it, unless it stalls. */
int blobs_use(struct blobs *blobs, struct kiln_gpu *gpu, const struct digest_name *key,
              const struct blob_source *source, bool pins, struct blob_use *ret, struct error *err);

int blobs_unpin(struct blobs *blobs, const struct digest_name *key, struct error *err);
int blobs_delete(struct blobs *blobs, const struct digest_name *key, struct error *err);
void blobs_clear(struct blobs *blobs);

/* After this thread got `result` from the runtime: evicts a blob if the budget was short, and blobs
 * can make up for it. Returns whether it did, so that the attempt is worth repeating. */
bool blobs_make_room(struct blobs *blobs, struct kiln_gpu *gpu, int result);
/* kiln_gpu_buffer_new, at the cost of blobs. */
int blobs_allocate(struct blobs *blobs, struct kiln_gpu *gpu, uint64_t size,
                   const struct kiln_gpu_buffer_options *options, struct kiln_gpu_buffer **ret,
                   struct error *err);

struct blob_totals blobs_totals(struct blobs *blobs);
typedef VECTOR(struct blob_info) blob_list;
int blobs_list(struct blobs *blobs, blob_list *list);
