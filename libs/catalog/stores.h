/* Opens the places where a service keeps its catalog: a synced disk or a bucket for what must last,
 * and a bounded cache on this machine for what can be made or fetched again.
 *
 *     DIR/ROOT/cache        the cache
 *     DIR/ROOT/DISK_NAME    the lasting objects, without a bucket
 *     PREFIX/BUCKET_AREA    the lasting objects, in a bucket
 */
#pragma once

#include <limits.h>

#include "libs/blobstore/backends.h"

/* What the user sets. */
struct stores_options {
    const char *dir; /* KILN_DIR */
    struct bucket bucket;
    uint64_t max_cache_bytes;
};

/* What the service's stored format fixes. */
struct stores_layout {
    const char *root; /* such as "trace/v1" */
    const char *disk_name;
    const char *bucket_area;
};

/* Zero is not open. It must not move. AUTO(stores) releases it, also after a failed opening. */
struct stores {
    char dir[PATH_MAX]; /* DIR/ROOT, which also takes files with no name */
    struct blobstore *durable;
    struct blobstore *cache;
    bool has_bucket;
    struct blob_counters counters;
};

/* A bucket is tried at once, as bucket_try describes. */
int stores_open(struct stores *stores, const struct stores_options *options,
                const struct stores_layout *layout, struct error *err);
void stores_cleanup(struct stores *stores);

/* As a service's statistics name it. */
static inline const char *stores_backend_name(const struct stores *stores) {
    return stores->has_bucket ? "s3" : "disk";
}
