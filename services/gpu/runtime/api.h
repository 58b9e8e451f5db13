/* The public header, with what the project's own code wants beside it. */
#pragma once

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "services/gpu/include/kiln/gpu.h"

#define DEFINE_GPU_AUTO(name)                               \
    static inline void name##_cleanup(struct name **held) { \
        name##_release(*held);                              \
    }
DEFINE_GPU_AUTO(kiln_gpu)
DEFINE_GPU_AUTO(kiln_gpu_buffer)
DEFINE_GPU_AUTO(kiln_gpu_completion)
DEFINE_GPU_AUTO(kiln_gpu_graph)
DEFINE_GPU_AUTO(kiln_gpu_guard)
DEFINE_GPU_AUTO(kiln_gpu_link)
DEFINE_GPU_AUTO(kiln_gpu_quota)
DEFINE_GPU_AUTO(kiln_gpu_shader)

static inline struct kiln_gpu_buffer_info gpu_buffer_info(const struct kiln_gpu_buffer *buffer) {
    struct kiln_gpu_buffer_info info;
    kiln_gpu_buffer_describe(buffer, &info);
    return info;
}

static inline const char *gpu_lane_name(int lane) {
    return lane == KILN_GPU_LANE_UPLOAD    ? "upload"
           : lane == KILN_GPU_LANE_COMPUTE ? "compute"
                                           : "download";
}

/* Returns the count that is left. */
#define reference_drop(count) __atomic_sub_fetch(count, 1, __ATOMIC_ACQ_REL)
#define reference_take(count) ((void)__atomic_add_fetch(count, 1, __ATOMIC_RELAXED))
