/* A blob on its way onto the device. */
#pragma once

#include "libs/base/sha256.h"
#include "services/gpu/core/blobs.h"
#include "services/gpu/core/streams.h"

/* Set the first four. */
struct blob_load {
    struct blobs *blobs;
    struct kiln_gpu *gpu;
    const struct digest_name *key;
    struct error *err;
    struct blob_load *next;
    struct inflow inflow;
    struct sha256 hash;
    int64_t due_ns; /* of its source's next piece; 0 while it is not waiting for one */
};

/* Gives a sealed buffer, or NULL for the empty blob. Returns -EINVAL if the bytes are not the blob.
 */
int blob_load_run(struct blob_load *load, const struct blob_source *source,
                  struct kiln_gpu_buffer **ret);

/* For any thread: whether it is worth waiting for. */
bool blob_load_keeps_up(const struct blob_load *load, int64_t now_ns);
