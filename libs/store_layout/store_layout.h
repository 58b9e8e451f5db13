/* The keys of the shared store, which kiln-store and a bucket's direct clients have in common.
 *
 * Under KILN_DIR/store/v1/objects, or PREFIX/v1 in a bucket, as blobstore/checked.h frames them:
 *
 *     cas/AB/HASH-SIZE[-INSTANCE]    a blob
 *     ac/AB/HASH-SIZE[-INSTANCE]     an action's ActionResult message
 *
 * INSTANCE is the first 32 hex digits of the SHA-256 of an instance's name, unless that is empty.
 * The empty blob is never stored. */
#pragma once

#include "libs/blobstore/blobstore.h"
#include "libs/reapi/blob_id.h"

#define STORE_VERSION_DIR "v1"
#define BLOBS_AREA "cas"
#define ACTIONS_AREA "ac"

enum {
    STORE_MAX_MESSAGE_BYTES = 16 << 20,
    /* The age from which a use renews an object in a bucket, unless a flag gives another. */
    STORE_REFRESH_SECS = 24 * 3600,
};

struct instance_suffix {
    char text[34];
};
struct instance_suffix instance_suffix_of(struct span name);

struct blob_key store_key_of(const char *area, const struct blob_id *id, const char *suffix);
