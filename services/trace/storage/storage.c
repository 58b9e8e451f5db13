#include "services/trace/storage/storage.h"

#include "libs/blobstore/tiered.h"

#define VERSION_DIR "trace/v1"

enum {
    TRUST_SECONDS = 60,
    REFRESH_SECONDS = 24 * 3600,
};

static const struct stores_layout layout = {VERSION_DIR, "runs", VERSION_DIR "/runs"};

/* Returns NULL when out of memory. */
static struct blobstore *new_cached(struct stores *stores, struct blobstore *bucket) {
    return tiered_blobstore_new(&(struct tiered_blobstore_options){
        stores->cache, bucket, TRUST_SECONDS, &stores->counters});
}

int storage_open(struct storage *storage, const struct stores_options *options, struct error *err) {
    *storage = (struct storage){0};
    struct stores *stores = &storage->stores;
    int r = stores_open(stores, options, &layout, err);
    if (r < 0)
        return r;
    if (!stores->has_bucket) {
        storage->binaries = storage->files = stores->cache;
        storage->run_data = stores->durable;
        return 0;
    }

    struct s3_blobstore_options binaries = {
        .area = VERSION_DIR "/binaries",
        .spool_dir = stores->dir,
        .refresh_seconds = REFRESH_SECONDS,
        .immutable_prefix = "files/",
        .counters = &stores->counters,
    };
    r = backend_open_bucket(&options->bucket, binaries, &storage->binaries, err);
    if (r < 0)
        return r;
    storage->files = new_cached(stores, storage->binaries);
    storage->run_data = new_cached(stores, stores->durable);
    return storage->files && storage->run_data ? 0 : -ENOMEM;
}

void storage_cleanup(struct storage *storage) {
    if (storage->stores.has_bucket) {
        blobstore_free(storage->run_data);
        blobstore_free(storage->files);
        blobstore_free(storage->binaries);
    }
    stores_cleanup(&storage->stores);
}
