/* The service's core: one device, and all who want its memory. Safe for any thread. */
#pragma once

#include "services/gpu/core/sessions.h"

struct arbiter_options {
    struct kiln_gpu_options runtime;
    uint64_t client_quota_bytes; /* 0 for half of the budget */
    uint64_t max_pinned_bytes;   /* likewise */
    bool shares_directly;
    struct blob_source store; /* for blobs that are not resident; zero for none */
};

struct arbiter {
    struct arbiter_options options;
    struct blobs blobs;
    struct admission admission;
    struct sessions sessions;
    pthread_mutex_t opening_lock;
    pthread_mutex_t lock; /* guards the next */
    struct kiln_gpu *gpu;
    uint64_t loss_count; /* through counter.h */
    bool is_swept;       /* after the latest loss */
};

/* It opens no device yet. The options' strings must outlive it. */
void arbiter_init(struct arbiter *arbiter, const struct arbiter_options *options);
/* After its sessions and tickets. */
void arbiter_cleanup(struct arbiter *arbiter);

/* A reference to a runtime that works, which is opened first, or again after a loss. Returns
 * -EBADFD if there has never been a device, and -EAGAIN if it does not come back. */
int arbiter_gpu(struct arbiter *arbiter, struct kiln_gpu **ret, struct error *err);
/* A reference to the runtime as it is, or NULL. Never waits. */
struct kiln_gpu *arbiter_peek(struct arbiter *arbiter);

/* For one client. `wanted_bytes` may be 0, and `reservation` empty. */
int arbiter_new_quota(struct arbiter *arbiter, struct kiln_gpu *gpu, const char *reservation,
                      uint64_t wanted_bytes, struct kiln_gpu_quota **ret, struct error *err);

/* blobs_use, with the shared store as the source. */
int arbiter_use_blob(struct arbiter *arbiter, struct kiln_gpu *gpu, const char *digest, bool pins,
                     struct blob_use *ret, struct error *err);
