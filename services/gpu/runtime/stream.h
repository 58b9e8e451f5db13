/* A lane's copy stream: a queue, and the timeline semaphore that tells how far it has come. Lanes
 * may share a queue, so the scheduler's lock guards them all. */
#pragma once

#include <pthread.h>

#include "services/gpu/runtime/recording.h"

/* For each lane a value of its timeline, or 0. */
struct milestone {
    uint64_t values[KILN_GPU_LANE_COUNT];
};

struct stream {
    struct kiln_gpu *gpu;
    enum kiln_gpu_lane lane;
    VkQueue queue;
    VkSemaphore timeline; /* NULL until the lane is first used */
    uint64_t submitted;
    uint64_t reached;     /* as far as is known */
    int64_t seen_ns[256]; /* when the host learned of each of the latest values */
    pthread_t watcher;
    pthread_cond_t wake;
    bool is_asleep;
};

/* Gives each pass to its lane, and raises `end` to where they will be over. That is also done for
 * those before a failure. A pass waits only for those before it, so no queue ever waits for a
 * signal that has yet to be submitted. */
VkResult streams_submit(struct kiln_gpu *gpu, struct recording *recording, struct milestone *end);

/* Needs no lock. */
VkResult streams_wait(struct kiln_gpu *gpu, const struct milestone *milestone, uint64_t timeout_ns);

/* Asks the device how far each has come. */
VkResult streams_poll(struct kiln_gpu *gpu);
/* When the host learned that a pass was over. */
int64_t streams_seen_ns(const struct kiln_gpu *gpu, const struct pass *pass);
bool streams_have_reached(const struct kiln_gpu *gpu, const struct milestone *milestone);
