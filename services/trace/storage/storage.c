#include "services/trace/storage/storage.h"

#include "libs/blobstore/tiered.h"

#define VERSION_DIR "trace/v1"

enum {
    TRUST_SECONDS = 60,
    REFRESH_SECONDS = 24 * 3600,
};

static int open_bucket(struct storage *storage, const struct bucket *bucket,
                       struct s3_blobstore_options s3, struct blobstore **ret,
                       struct blobstore **ret_cached, struct error *err) {
    s3.spool_dir = storage->dir;
    s3.counters = &storage->blob_counters;
    int r = backend_open_bucket(bucket, s3, ret, err);
    if (r == 0)
        *ret_cached = tiered_blobstore_new(
            &(struct tiered_blobstore_options){storage->cache, *ret, TRUST_SECONDS, s3.counters});
    return r < 0 || *ret_cached ? r : -ENOMEM;
}

int storage_open(struct storage *storage, const struct storage_options *options,
                 struct error *err) {
    const struct bucket *bucket = &options->bucket;
    *storage = (struct storage){.has_bucket = bucket->url != NULL};
    struct disk_blobstore_options cache = {storage->dir, options->max_cache_bytes,
                                           .counters = &storage->blob_counters};
    struct disk_blobstore_options durable = {storage->dir, 0, cache.counters, .is_durable = true};
    int r = bucket_check(bucket, err);
    r = r ?: path_format(storage->dir, "%s/" VERSION_DIR, options->dir);
    r = r ?: backend_open_disk(cache, "cache", &storage->cache, err);
    if (r == 0 && !storage->has_bucket) {
        r = backend_open_disk(durable, "runs", &storage->runs, err);
        storage->binaries = storage->files = storage->cache;
        storage->run_data = storage->runs;
        return r;
    }
    struct s3_blobstore_options runs = {.area = VERSION_DIR "/runs"};
    struct s3_blobstore_options binaries = {.area = VERSION_DIR "/binaries",
                                            .refresh_seconds = REFRESH_SECONDS,
                                            .immutable_prefix = "files/"};
    r = r ?: open_bucket(storage, bucket, runs, &storage->runs, &storage->run_data, err);
    r = r ?: bucket_try(bucket, storage->runs, err);
    return r ?: open_bucket(storage, bucket, binaries, &storage->binaries, &storage->files, err);
}

void storage_cleanup(struct storage *storage) {
    if (storage->has_bucket) {
        blobstore_free(storage->run_data);
        blobstore_free(storage->files);
        blobstore_free(storage->binaries);
    }
    blobstore_free(storage->runs);
    blobstore_free(storage->cache);
}
