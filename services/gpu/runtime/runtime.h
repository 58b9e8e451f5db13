/* A runtime's state. Every object holds a reference to it, and the device goes with the last. */
#pragma once

#include "libs/base/counter.h"
#include "services/gpu/runtime/adapter.h"
#include "services/gpu/runtime/memory.h"
#include "services/gpu/runtime/scheduler.h"
#include "services/gpu/runtime/staging.h"

/* What outlasts a lost device. */
struct books {
    uint32_t reference_count;
    struct kiln_gpu_stats stats; /* through counter.h */
    struct kiln_gpu_quota *budget;
    struct trace *trace;
};

struct kiln_gpu {
    uint32_t reference_count;
    bool is_lost;
    bool is_closed;
    uint64_t staging_bytes;
    int64_t clock_offset_ns; /* from the device's clock to the monotonic one; 0 until known */
    struct vulkan vk;
    struct adapter adapter;
    struct books *books;
    struct blocks blocks;
    struct scheduler scheduler;
    struct ring rings[2]; /* by kiln_gpu_access */
};

/* -ENODEV if it is lost or closed. */
int runtime_check(const struct kiln_gpu *gpu);
/* As vulkan_check, and fails all work if the device is lost. Not under the scheduler's lock. */
int runtime_result(struct kiln_gpu *gpu, VkResult result, const char *what);

void runtime_count_copy(struct kiln_gpu *gpu, enum kiln_gpu_lane lane, uint64_t bytes);

static inline uint64_t round_up(uint64_t number, uint64_t unit) {
    return (number + unit - 1) / unit * unit;
}
