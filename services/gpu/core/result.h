#pragma once

#include "services/gpu/runtime/api.h"

/* Carries a result of the runtime over to the project's convention. The service recovers from a
 * lost device, so to its clients that is -EAGAIN. */
static inline int gpu_result(int result, struct error *err) {
    if (result >= 0)
        return result;
    error_set(err, result, "%s", kiln_gpu_error());
    return result == -ENODEV ? -EAGAIN : result;
}

/* For what is about to be kept, after a recovery may have swept up all of its kind. */
static inline int check_not_lost(const struct kiln_gpu *gpu, struct error *err) {
    return kiln_gpu_is_lost(gpu) ? error_set(err, -EAGAIN, "the device is lost") : 0;
}
