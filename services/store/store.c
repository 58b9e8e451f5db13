#include "services/store/store.h"

#include "libs/base/text.h"
#include "libs/blobstore/tiered.h"

enum {
    MAX_INSTANCE_NAME_BYTES = 1024,
    /* Spares a build the same question to the bucket for each action that names one blob. */
    TRUST_SECONDS = 60,
};

static int open_bucket(struct store *store, struct error *err) {
    const struct store_options *options = &store->options;
    struct s3_blobstore_options s3 = {
        .area = STORE_VERSION_DIR,
        .immutable_prefix = BLOBS_AREA "/",
        .spool_dir = store->dir,
        .refresh_seconds = options->s3_refresh_secs,
        .counters = &store->blob_counters,
    };
    int r = backend_open_bucket(&options->bucket, s3, &store->bucket, err);
    if (r < 0)
        return r;
    store->actions = store->bucket;
    store->blobs = store->tiers = tiered_blobstore_new(&(struct tiered_blobstore_options){
        store->disk, store->bucket, TRUST_SECONDS, &store->blob_counters});
    return store->tiers ? 0 : -ENOMEM;
}

int store_open(const struct store_options *options, struct store **ret, struct error *err) {
    AUTO(store) struct store *store = calloc(1, sizeof(*store));
    if (!store)
        return -ENOMEM;
    store->options = *options;
    struct disk_blobstore_options disk = {store->dir, options->max_size_bytes,
                                          .counters = &store->blob_counters};
    int r = bucket_check(&options->bucket, err);
    r = r ?: path_format(store->dir, "%s/store/" STORE_VERSION_DIR, options->dir);
    r = r ?: backend_open_disk(disk, NULL, &store->disk, err);
    store->blobs = store->actions = store->disk;
    if (r == 0 && options->bucket.url)
        r = open_bucket(store, err);
    if (r == 0)
        *ret = MOVE(store);
    return r;
}

void store_free(struct store *store) {
    if (!store)
        return;
    blobstore_free(store->tiers);
    blobstore_free(store->bucket);
    blobstore_free(store->disk);
    free(store);
}

int instance_init(struct instance *instance, struct store *store, struct span name, int function,
                  struct quota *quota, struct caller caller, struct error *err) {
    *instance = (struct instance){store, quota, .caller = caller};
    if (function != 0 && function != RE_SHA256)
        return error_set(err, -EINVAL, "the only digest function here is SHA-256");
    if (name.size > MAX_INSTANCE_NAME_BYTES)
        return error_set(err, -EINVAL, "an instance's name has %d bytes at most",
                         MAX_INSTANCE_NAME_BYTES);
    instance->suffix = instance_suffix_of(name);
    return 0;
}

struct blob_key instance_key(const struct instance *instance, const char *area,
                             const struct blob_id *id) {
    return store_key_of(area, id, instance->suffix.text);
}

int store_read_message(struct blob_reader *reader, uint64_t offset, uint64_t size,
                       const ProtobufCMessageDescriptor *type, struct claim *claim,
                       ProtobufCMessage **ret, struct error *err) {
    if (size > STORE_MAX_MESSAGE_BYTES)
        return error_set(err, -EINVAL, "a %s has 16 MiB at most", type->short_name);
    AUTO(claim) struct claim copy = {.quota = claim->quota};
    AUTO(memory) void *bytes = claim_add(&copy, size) < 0 ? NULL : malloc(size + 1);
    int r = bytes ? reader->read(reader, offset, bytes, size, err) : -ENOBUFS;
    if (r == 0 && (r = rpc_message_unpack(type, (struct span){bytes, size}, claim, ret)) == -EINVAL)
        return error_set(err, r, "a blob that should be a %s is none", type->short_name);
    return r;
}
