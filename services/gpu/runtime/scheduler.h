/* One queue, on the host, of all that touches buffers: replays, and turns of the host itself. A job
 * starts when no earlier one conflicts with it, so the device is given only what can run.
 *
 * Replays wait for each other here, and not on semaphores, because a device queue that waits holds
 * up all that is behind it, and what it has been given cannot be cancelled. */
#pragma once

#include "services/gpu/runtime/footprint.h"
#include "services/gpu/runtime/stream.h"

struct job {
    struct job *prev, *next;
    const struct footprint *footprint;
    struct kiln_gpu_graph *graph; /* NULL for a turn of the host */
    enum {
        JOB_WAITING,
        JOB_RUNNING,
        JOB_ENDING, /* its references are being released */
        JOB_ENDED,
    } state;
    size_t blocker_count;
    bool is_cancelled;
    VkResult result;
    struct milestone end;
};

struct kiln_gpu_completion {
    struct job job;
    struct kiln_gpu *gpu;
    uint32_t reference_count;
};

struct scheduler {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct stream streams[KILN_GPU_LANE_COUNT];
    struct job *jobs;
    struct job *ending;
    size_t waiting_count;
    size_t replay_count;
    uint64_t comparison_count;
    bool is_stopping;
};

/* Unless the lane has one. */
int scheduler_open_stream(struct kiln_gpu *gpu, enum kiln_gpu_lane lane);
void scheduler_close(struct kiln_gpu *gpu);
void scheduler_cleanup(struct kiln_gpu *gpu);
void scheduler_lose_device(struct kiln_gpu *gpu);
bool scheduler_is_using(struct kiln_gpu *gpu, const struct kiln_gpu_buffer *buffer);

/* The host's turn at some bytes. It must not move meanwhile. */
struct turn {
    struct job job;
    struct touch touch;
    struct footprint footprint;
};
int turn_begin(struct kiln_gpu *gpu, struct turn *turn, struct touch touch, uint64_t timeout_ns);
void turn_end(struct kiln_gpu *gpu, struct turn *turn);

/* For a recording of one pass, whose bytes the caller has to itself. It passes the queue by. */
int errand_submit(struct kiln_gpu *gpu, struct recording *recording);
int errand_wait(struct kiln_gpu *gpu, struct recording *recording);

/* --- For completion.c and watcher.c. */

void scheduler_lock(struct kiln_gpu *gpu);
/* Also releases what the jobs that have ended held. */
void scheduler_unlock(struct kiln_gpu *gpu);

/* The rest need the lock. */
void scheduler_add(struct kiln_gpu *gpu, struct job *job);
/* Of one that is waiting. */
void scheduler_cancel(struct kiln_gpu *gpu, struct job *job);
/* Ends and starts what it can, after asking the device. */
void scheduler_poll(struct kiln_gpu *gpu);
/* The same after a wait for the device, during which it lets go of the lock. */
void scheduler_await(struct kiln_gpu *gpu, struct milestone milestone, int64_t deadline_ns);
/* Lets go of the lock until some job has changed its state. */
void scheduler_await_change(struct kiln_gpu *gpu, int64_t deadline_ns);

int64_t deadline_after(uint64_t timeout_ns);
