#include "services/trace/storage/storage.h"

#include "libs/blobstore/checked.h"
#include "libs/blobstore/disk.h"
#include "libs/blobstore/s3.h"
#include "libs/blobstore/tiered.h"

#define VERSION_DIR "trace/v1"

enum {
    TRUST_SECONDS = 60,
    REFRESH_SECONDS = 24 * 3600,
};

static int add_checks(struct storage *storage, struct blobstore **store) {
    return (*store = checked_blobstore_new(*store, &storage->blob_counters)) ? 0 : -ENOMEM;
}

static int open_disk(struct storage *storage, const char *name, uint64_t max_bytes, bool is_durable,
                     struct blobstore **ret, struct error *err) {
    char dir[PATH_MAX];
    struct disk_blobstore_options disk = {dir, max_bytes, &storage->blob_counters, is_durable};
    return path_format(dir, "%s/%s", storage->dir, name)
               ?: disk_blobstore_new(&disk, ret, err) ?: add_checks(storage, ret);
}

static int open_bucket(struct storage *storage, struct s3_blobstore_options s3,
                       struct blobstore **ret, struct blobstore **ret_cached, struct error *err) {
    s3.spool_dir = storage->dir;
    s3.counters = &storage->blob_counters;
    int r = s3_blobstore_new(&s3, ret, err) ?: add_checks(storage, ret);
    if (r == 0)
        *ret_cached = tiered_blobstore_new(
            &(struct tiered_blobstore_options){storage->cache, *ret, TRUST_SECONDS, s3.counters});
    return r < 0 || *ret_cached ? r : -ENOMEM;
}

int storage_open(struct storage *storage, const struct storage_options *options,
                 struct error *err) {
    *storage = (struct storage){.has_bucket = options->s3_url != NULL};
    if (options->s3_endpoint && !options->s3_url)
        return error_set(err, -EINVAL, "--s3-endpoint needs --s3 s3://BUCKET too");
    int r =
        path_format(storage->dir, "%s/" VERSION_DIR, options->dir)
            ?: open_disk(storage, "cache", options->max_cache_bytes, false, &storage->cache, err);
    if (r == 0 && !storage->has_bucket) {
        r = open_disk(storage, "runs", 0, true, &storage->runs, err);
        storage->binaries = storage->files = storage->cache;
        storage->run_data = storage->runs;
        return r;
    }
    struct s3_blobstore_options runs = {options->s3_url, VERSION_DIR "/runs",
                                        .endpoint = options->s3_endpoint};
    struct s3_blobstore_options binaries = {options->s3_url, VERSION_DIR "/binaries",
                                            options->s3_endpoint,
                                            .refresh_seconds = REFRESH_SECONDS, "files/"};
    return r ?: open_bucket(storage, runs, &storage->runs, &storage->run_data, err)
                    ?: open_bucket(storage, binaries, &storage->binaries, &storage->files, err);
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
