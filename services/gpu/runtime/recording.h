/* Command buffers that are ready for the lanes. One thread at a time. */
#pragma once

#include "services/gpu/runtime/trace.h"
#include "services/gpu/runtime/vulkan.h"

/* One command buffer. It starts after all earlier ones of its lane. */
struct pass {
    enum kiln_gpu_lane lane;
    VkCommandBuffer commands;
    /* For each other lane, one more than the index of the pass that it waits for; else 0. */
    uint32_t awaited[KILN_GPU_LANE_COUNT];
    uint64_t copied_bytes;
    bool is_timed; /* by the device, and not by the host's view of it */
    /* Of its latest submission: */
    uint64_t value; /* on its lane's timeline */
    int64_t start_ns;
    int64_t end_ns;
};

/* Zero is an empty one. It is on the device once at a time. */
struct recording {
    struct trace_label label;
    VkCommandPool pools[KILN_GPU_LANE_COUNT];
    VkQueryPool queries; /* two for each pass */
    struct pass *passes;
    uint32_t pass_count;
    int64_t submitted_ns;
};

int recording_init(struct recording *recording, uint32_t pass_count);
void recording_cleanup(struct kiln_gpu *gpu, struct recording *recording);

/* What a pass is to do. */
struct pass_plan {
    enum kiln_gpu_lane lane;
    uint64_t work_bytes; /* UINT64_MAX if there is no telling */
    bool writes_for_host;
    /* Those that other processes may use between passes. */
    struct kiln_gpu_buffer *const *shared;
    size_t shared_count;
};

/* The caller records into the pass's `commands` between these two. A pass may be recorded anew,
 * for the same lane. */
int pass_begin(struct kiln_gpu *gpu, struct recording *recording, struct pass *pass,
               const struct pass_plan *plan);
int pass_end(struct kiln_gpu *gpu, struct recording *recording, struct pass *pass,
             const struct pass_plan *plan);
/* What follows sees all that came before. */
void pass_add_barrier(struct kiln_gpu *gpu, const struct pass *pass);

/* After the device has done all of it: counts its bytes, and adds it to the trace. With the
 * scheduler's lock. */
void recording_account(struct kiln_gpu *gpu, struct recording *recording);
/* After it has done a part, or nothing. */
void recording_reset(struct kiln_gpu *gpu, struct recording *recording);
