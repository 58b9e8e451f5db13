/* A fast store as a read-through tier of a slow one, for objects whose key decides their content.
 *
 * Reads try `fast`, then `slow`, and fill `fast` on the way. Writes go to both. `slow` is the
 * truth, so `touch` asks it, unless `fast` has the object and `slow` has said so within
 * `trust_seconds`. A failure of `fast` fails nothing. */
#pragma once

#include "libs/blobstore/blobstore.h"

struct tiered_blobstore_options {
    struct blobstore *fast; /* both must outlive it */
    struct blobstore *slow;
    uint32_t trust_seconds;
    struct blob_counters *counters;
};

/* Returns NULL when out of memory. */
struct blobstore *tiered_blobstore_new(const struct tiered_blobstore_options *options);
