#include "services/gpu/core/arbiter.h"

#include <sys/param.h>

#include "libs/base/counter.h"
#include "libs/base/lock.h"

void arbiter_init(struct arbiter *arbiter, const struct arbiter_options *options) {
    *arbiter = (struct arbiter){
        .options = *options,
        .blobs = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                  options->shares_directly ? KILN_GPU_MEMORY_SHARED : KILN_GPU_MEMORY_DEVICE,
                  .max_pinned_bytes = options->max_pinned_bytes},
        .admission = {.lock = PTHREAD_MUTEX_INITIALIZER},
        .sessions = {.lock = PTHREAD_MUTEX_INITIALIZER},
        .opening_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

void arbiter_cleanup(struct arbiter *arbiter) {
    blobs_clear(&arbiter->blobs);
    kiln_gpu_close(MOVE(arbiter->gpu));
}

struct kiln_gpu *arbiter_peek(struct arbiter *arbiter) {
    HOLD(&arbiter->lock);
    return arbiter->gpu ? kiln_gpu_retain(arbiter->gpu) : NULL;
}

/* With the opening lock. Reservations outlast a loss, since the new runtime has the old budget. */
static int open_device(struct arbiter *arbiter, struct error *err) {
    struct kiln_gpu *old = arbiter->gpu;
    if (old && !kiln_gpu_is_lost(old))
        return 0;
    if (old && !MOVE_LEAVING(arbiter->is_swept, true)) {
        sessions_sweep(&arbiter->sessions);
        blobs_clear(&arbiter->blobs);
        counter_add(&arbiter->loss_count, 1);
    }
    struct kiln_gpu *gpu;
    if (!old && kiln_gpu_open(&arbiter->options.runtime, &gpu) < 0)
        return error_set(err, -EBADFD, "%s", kiln_gpu_error());
    if (old && kiln_gpu_reopen(old, &gpu) < 0)
        return error_set(err, -EAGAIN, "the device is lost, and not back yet: %s",
                         kiln_gpu_error());
    arbiter->is_swept = false;
    {
        HOLD(&arbiter->lock);
        arbiter->gpu = gpu;
    }
    kiln_gpu_close(old);
    return 0;
}

int arbiter_gpu(struct arbiter *arbiter, struct kiln_gpu **ret, struct error *err) {
    AUTO(kiln_gpu) struct kiln_gpu *gpu = arbiter_peek(arbiter);
    if (gpu && !kiln_gpu_is_lost(gpu)) {
        *ret = MOVE(gpu);
        return 0;
    }
    HOLD(&arbiter->opening_lock);
    int r = open_device(arbiter, err);
    if (r == 0)
        *ret = arbiter_peek(arbiter);
    return r;
}

int arbiter_new_quota(struct arbiter *arbiter, struct kiln_gpu *gpu, const char *reservation,
                      uint64_t wanted_bytes, struct kiln_gpu_quota **ret, struct error *err) {
    wanted_bytes = wanted_bytes ?: UINT64_MAX;
    int r = admission_new_quota(&arbiter->admission, gpu, reservation, wanted_bytes, ret, err);
    if (r != 0)
        return r < 0 ? r : 0;
    uint64_t allowed_bytes =
        arbiter->options.client_quota_bytes ?: kiln_gpu_quota_usage(gpu, NULL).max_bytes / 2;
    return gpu_result(kiln_gpu_quota_new(gpu, NULL, MIN(wanted_bytes, allowed_bytes), ret), err);
}

int arbiter_use_blob(struct arbiter *arbiter, struct kiln_gpu *gpu, const char *digest, bool pins,
                     struct blob_use *ret, struct error *err) {
    const struct blob_source *store = &arbiter->options.store;
    struct digest_name key;
    return digest_name_parse(digest, &key, err)
               ?: blobs_use(&arbiter->blobs, gpu, &key, store->pour ? store : NULL, pins, ret, err);
}
