#include "libs/catalog/stores.h"

static int open_bucket(struct stores *stores, const struct bucket *bucket, const char *area,
                       struct error *err) {
    struct s3_blobstore_options s3 = {
        .area = area,
        .spool_dir = stores->dir,
        .counters = &stores->counters,
    };
    int r = backend_open_bucket(bucket, s3, &stores->durable, err);
    if (r < 0)
        return r;
    return bucket_try(bucket, stores->durable, err);
}

int stores_open(struct stores *stores, const struct stores_options *options,
                const struct stores_layout *layout, struct error *err) {
    *stores = (struct stores){.has_bucket = options->bucket.url != NULL};
    int r = bucket_check(&options->bucket, err);
    if (r < 0)
        return r;
    r = path_format(stores->dir, "%s/%s", options->dir, layout->root);
    if (r < 0)
        return r;

    struct disk_blobstore_options cache = {stores->dir, options->max_cache_bytes,
                                           .counters = &stores->counters};
    r = backend_open_disk(cache, "cache", &stores->cache, err);
    if (r < 0)
        return r;

    if (stores->has_bucket)
        return open_bucket(stores, &options->bucket, layout->bucket_area, err);
    struct disk_blobstore_options disk = {stores->dir, 0, &stores->counters, .is_durable = true};
    return backend_open_disk(disk, layout->disk_name, &stores->durable, err);
}

void stores_cleanup(struct stores *stores) {
    blobstore_free(MOVE(stores->durable));
    blobstore_free(MOVE(stores->cache));
}
