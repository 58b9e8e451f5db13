/* Lets look-ups that need small blobs at nearly the same time get them in one call. The first waits
 * a moment for others, and makes the call for all. Safe for any thread. */
#pragma once

#include <pthread.h>

#include "libs/reapi/client.h"

/* Set `mutex` and `done`, and leave the rest zero. */
struct shared_batch {
    pthread_mutex_t mutex;
    pthread_cond_t done;
    struct batch_member *members; /* of the batch that is still open */
};

/* As reapi_download_each. With a `pause_ns` of 0 it joins an open batch, but opens none. */
int shared_batch_download(struct shared_batch *batch, int64_t pause_ns, struct reapi *reapi,
                          struct reapi_blob *blobs, size_t count, struct error *err);
