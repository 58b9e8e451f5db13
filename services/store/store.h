/* The shared store's back ends and counters. Its core is this, cas.h, actions.h, trees.h and
 * uploads.h, which know nothing of gRPC and are safe for any thread.
 *
 * Its objects lie under KILN_DIR/store/v1/objects or in a bucket, as store_layout.h describes. */
#pragma once

#include <limits.h>

#include "libs/base/quota.h"
#include "libs/blobstore/backends.h"
#include "libs/reapi/blob_id.h"
#include "libs/store_layout/store_layout.h"

struct store_options {
    const char *dir;         /* KILN_DIR */
    uint64_t max_size_bytes; /* of the disk; 0 for no limit */
    struct bucket bucket;
    uint32_t s3_refresh_secs;
};

/* Named as their fields in store.proto. */
#define STORE_COUNTERS(X)      \
    X(action_hit_count)        \
    X(action_miss_count)       \
    X(action_incomplete_count) \
    X(action_write_count)      \
    X(blob_hit_count)          \
    X(blob_miss_count)         \
    X(blob_write_count)        \
    X(read_bytes)              \
    X(written_bytes)

struct store_counters {
#define X(name) uint64_t name;
    STORE_COUNTERS(X)
#undef X
};

struct store {
    struct store_options options;
    char dir[PATH_MAX];
    struct blobstore *disk;
    struct blobstore *bucket;
    struct blobstore *tiers;
    /* Two of those. An action's result can be replaced, and replicas have no way to tell each
     * other. So it is never read through a tier. */
    struct blobstore *blobs;
    struct blobstore *actions;
    struct store_counters counters;
    struct blob_counters blob_counters;
};

int store_open(const struct store_options *options, struct store **ret, struct error *err);
void store_free(struct store *store);
DEFINE_AUTO(store)

/* Tells long work when nobody waits for it any more. */
struct caller {
    int (*check)(void *context, struct error *err);
    void *context;
};

/* The part of the store that one request is about. */
struct instance {
    struct store *store;
    struct quota *quota; /* for memory whose size the request or a stored message decides */
    struct caller caller;
    struct instance_suffix suffix;
};

/* `function` is the request's digest function. */
int instance_init(struct instance *instance, struct store *store, struct span name, int function,
                  struct quota *quota, struct caller caller, struct error *err);

struct blob_key instance_key(const struct instance *instance, const char *area,
                             const struct blob_id *id);

/* Reads a stored message of up to 16 MiB. Returns -EINVAL for one that is larger, or is none. */
int store_read_message(struct blob_reader *reader, uint64_t offset, uint64_t size,
                       const ProtobufCMessageDescriptor *type, struct claim *claim,
                       ProtobufCMessage **ret, struct error *err);
