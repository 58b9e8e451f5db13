#include "services/gpu/runtime/scheduler.h"

#include <sys/param.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "libs/base/text.h"
#include "services/gpu/runtime/graph.h"
#include "services/gpu/runtime/watcher.h"

/* So that a waiter learns of a loss that another thread has met. */
#define MAX_DEVICE_WAIT_NS (100 * NS_PER_MS)

int64_t deadline_after(uint64_t timeout_ns) {
    return timeout_ns >= INT64_MAX / 2 ? INT64_MAX : clock_monotonic_ns() + (int64_t)timeout_ns;
}

void scheduler_lock(struct kiln_gpu *gpu) {
    pthread_mutex_lock(&gpu->scheduler.lock);
}

/* Freeing memory can take long, so that happens outside the lock. A job counts as ended only after
 * it, so whoever has waited for it finds the memory gone. */
void scheduler_unlock(struct kiln_gpu *gpu) {
    struct scheduler *scheduler = &gpu->scheduler;
    struct job *ending = MOVE(scheduler->ending);
    pthread_mutex_unlock(&scheduler->lock);
    for (struct job *job = ending; job; job = ending) {
        ending = job->next;
        kiln_gpu_graph_release(job->graph);
        {
            HOLD(&scheduler->lock);
            job->state = JOB_ENDED;
            pthread_cond_broadcast(&scheduler->changed);
        }
        kiln_gpu_completion_release((struct kiln_gpu_completion *)job);
    }
}

/* Of one job with all others, so each graph needs to be compared with it only once. */
static void begin_comparison(struct scheduler *scheduler) {
    scheduler->comparison_count++;
}

static bool jobs_conflict(const struct scheduler *scheduler, const struct job *job,
                          const struct job *other) {
    struct kiln_gpu_graph *graph = other->graph;
    if (!graph)
        return footprints_conflict(job->footprint, other->footprint);
    /* Replays of one graph share its command buffers. */
    if (MOVE_LEAVING(graph->comparison, scheduler->comparison_count) != scheduler->comparison_count)
        graph->conflicts =
            job->graph == graph || footprints_conflict(job->footprint, other->footprint);
    return graph->conflicts;
}

static void end_job(struct kiln_gpu *gpu, struct job *job) {
    struct scheduler *scheduler = &gpu->scheduler;
    struct job *next = job->next;
    DL_DELETE(scheduler->jobs, job);
    begin_comparison(scheduler);
    for (struct job *later = next; later; later = later->next)
        if (later->blocker_count && jobs_conflict(scheduler, job, later))
            later->blocker_count--;
    scheduler->waiting_count -= job->state == JOB_WAITING;
    job->state = JOB_ENDING;
    if (!job->graph)
        return;
    if (job->result == VK_SUCCESS && !job->is_cancelled)
        recording_account(gpu, &job->graph->recording);
    else if (!job->is_cancelled && !gpu->is_lost)
        recording_reset(gpu, &job->graph->recording);
    job->graph->taken_slot_count--;
    scheduler->replay_count--;
    __atomic_fetch_add(&gpu->books->stats.completions, 1, __ATOMIC_RELEASE);
    LL_PREPEND(scheduler->ending, job);
}

static void lose_device(struct kiln_gpu *gpu) {
    if (gpu->is_lost)
        return;
    /* It returns in finite time, and only then may what was in flight be destroyed. */
    gpu->vk.DeviceWaitIdle(gpu->vk.device);
    __atomic_store_n(&gpu->is_lost, true, __ATOMIC_RELEASE);
    struct job *job, *next;
    DL_FOREACH_SAFE (gpu->scheduler.jobs, job, next) {
        job->result = VK_ERROR_DEVICE_LOST;
        if (job->graph)
            end_job(gpu, job);
    }
    pthread_cond_broadcast(&gpu->scheduler.changed);
}

static void start_job(struct kiln_gpu *gpu, struct job *job) {
    struct scheduler *scheduler = &gpu->scheduler;
    job->state = JOB_RUNNING;
    scheduler->waiting_count--;
    if (job->graph)
        job->result = streams_submit(gpu, &job->graph->recording, &job->end);
    pthread_cond_broadcast(&scheduler->changed);
}

static void advance(struct kiln_gpu *gpu) {
    struct job *job, *next;
    DL_FOREACH_SAFE (gpu->scheduler.jobs, job, next) {
        if (job->state == JOB_WAITING && job->blocker_count == 0 && !gpu->is_lost)
            start_job(gpu, job);
        if (job->result == VK_ERROR_DEVICE_LOST) {
            lose_device(gpu);
            break;
        }
        if (job->state == JOB_RUNNING && job->graph && streams_have_reached(gpu, &job->end))
            end_job(gpu, job);
    }
    watchers_alert(gpu);
}

void scheduler_add(struct kiln_gpu *gpu, struct job *job) {
    struct job *earlier;
    begin_comparison(&gpu->scheduler);
    DL_FOREACH (gpu->scheduler.jobs, earlier)
        job->blocker_count += jobs_conflict(&gpu->scheduler, job, earlier);
    DL_APPEND(gpu->scheduler.jobs, job);
    gpu->scheduler.waiting_count++;
    /* What is in its way may be over. */
    if (job->blocker_count)
        scheduler_poll(gpu);
    else
        advance(gpu);
}

void scheduler_cancel(struct kiln_gpu *gpu, struct job *job) {
    job->is_cancelled = true;
    end_job(gpu, job);
    advance(gpu);
}

void scheduler_poll(struct kiln_gpu *gpu) {
    if (!gpu->is_lost && streams_poll(gpu) == VK_ERROR_DEVICE_LOST)
        lose_device(gpu);
    advance(gpu);
}

void scheduler_await(struct kiln_gpu *gpu, struct milestone milestone, int64_t deadline_ns) {
    scheduler_unlock(gpu);
    int64_t left_ns = MIN(deadline_ns - clock_monotonic_ns(), MAX_DEVICE_WAIT_NS);
    VkResult result = streams_wait(gpu, &milestone, (uint64_t)MAX(left_ns, 0));
    scheduler_lock(gpu);
    if (result == VK_ERROR_DEVICE_LOST)
        lose_device(gpu);
    /* A wait that succeeds proves nothing: see streams_poll. */
    scheduler_poll(gpu);
}

void scheduler_await_change(struct kiln_gpu *gpu, int64_t deadline_ns) {
    if (gpu->scheduler.ending) {
        scheduler_unlock(gpu);
        scheduler_lock(gpu);
    } else {
        condition_wait_until(&gpu->scheduler.changed, &gpu->scheduler.lock, deadline_ns);
    }
}

void scheduler_lose_device(struct kiln_gpu *gpu) {
    scheduler_lock(gpu);
    lose_device(gpu);
    scheduler_unlock(gpu);
}

bool scheduler_is_using(struct kiln_gpu *gpu, const struct kiln_gpu_buffer *buffer) {
    scheduler_lock(gpu);
    scheduler_poll(gpu);
    struct job *job = gpu->scheduler.jobs;
    while (job && !footprint_has(job->footprint, buffer))
        job = job->next;
    scheduler_unlock(gpu);
    return job;
}

int turn_begin(struct kiln_gpu *gpu, struct turn *turn, struct touch touch, uint64_t timeout_ns) {
    *turn = (struct turn){.job.footprint = &turn->footprint, .touch = touch};
    turn->footprint = footprint_of(&turn->touch, 1);
    int64_t deadline_ns = deadline_after(timeout_ns);
    scheduler_lock(gpu);
    scheduler_add(gpu, &turn->job);
    int r;
    while ((r = runtime_check(gpu)) == 0 && turn->job.state == JOB_WAITING &&
           clock_monotonic_ns() < deadline_ns)
        scheduler_await_change(gpu, deadline_ns);
    if (r == 0 && turn->job.state == JOB_WAITING)
        r = timeout_ns ? fail(-ETIMEDOUT, "the buffer is still in use after %s",
                              quantity_of_ns(timeout_ns).text)
                       : fail(-EBUSY, "the buffer is in use by work in flight, or by a guard");
    if (r < 0)
        scheduler_cancel(gpu, &turn->job);
    scheduler_unlock(gpu);
    return r;
}

void turn_end(struct kiln_gpu *gpu, struct turn *turn) {
    scheduler_lock(gpu);
    end_job(gpu, &turn->job);
    advance(gpu);
    scheduler_unlock(gpu);
}

int errand_submit(struct kiln_gpu *gpu, struct recording *recording) {
    scheduler_lock(gpu);
    int r = runtime_check(gpu);
    VkResult result = r == 0 ? streams_submit(gpu, recording, &(struct milestone){0}) : VK_SUCCESS;
    scheduler_unlock(gpu);
    return r ?: runtime_result(gpu, result, "submit a transfer");
}

int errand_wait(struct kiln_gpu *gpu, struct recording *recording) {
    struct milestone end = {0};
    end.values[recording->passes->lane] = recording->passes->value;
    scheduler_lock(gpu);
    while (!gpu->is_lost && !streams_have_reached(gpu, &end))
        scheduler_await(gpu, end, INT64_MAX);
    bool is_lost = gpu->is_lost;
    if (!is_lost)
        recording_account(gpu, recording);
    scheduler_unlock(gpu);
    return is_lost ? runtime_check(gpu) : 0;
}

int scheduler_open_stream(struct kiln_gpu *gpu, enum kiln_gpu_lane lane) {
    struct stream *stream = &gpu->scheduler.streams[lane];
    HOLD(&gpu->scheduler.lock);
    int r = runtime_check(gpu);
    if (r < 0 || stream->timeline)
        return r;
    VkSemaphoreCreateInfo info = {
        VK_TYPE(SEMAPHORE_CREATE_INFO),
        .pNext = &(VkSemaphoreTypeCreateInfo){VK_TYPE(SEMAPHORE_TYPE_CREATE_INFO),
                                              .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE}};
    VkSemaphore timeline;
    r = vulkan_check(gpu->vk.CreateSemaphore(gpu->vk.device, &info, NULL, &timeline),
                     "create a timeline semaphore");
    if (r < 0)
        return r;
    *stream = (struct stream){gpu, lane, .timeline = timeline, .wake = PTHREAD_COND_INITIALIZER};
    struct kiln_gpu_queue queue = gpu->adapter.info.lanes[lane];
    gpu->vk.GetDeviceQueue(gpu->vk.device, queue.family, queue.index, &stream->queue);
    r = watcher_start(stream);
    if (r < 0)
        gpu->vk.DestroySemaphore(gpu->vk.device, MOVE(stream->timeline), NULL);
    else
        counter_add(&gpu->books->stats.copy_streams_created, 1);
    return r;
}

void scheduler_close(struct kiln_gpu *gpu) {
    struct scheduler *scheduler = &gpu->scheduler;
    scheduler_lock(gpu);
    __atomic_store_n(&gpu->is_closed, true, __ATOMIC_RELEASE);
    struct job *job, *next;
    DL_FOREACH_SAFE (scheduler->jobs, job, next) {
        if (job->graph && job->state == JOB_WAITING) {
            job->is_cancelled = true;
            end_job(gpu, job);
        }
    }
    pthread_cond_broadcast(&scheduler->changed);
    while (scheduler->replay_count)
        scheduler_await_change(gpu, INT64_MAX);
    scheduler_unlock(gpu);
    watchers_stop(gpu);
}

void scheduler_cleanup(struct kiln_gpu *gpu) {
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++)
        gpu->vk.DestroySemaphore(gpu->vk.device, gpu->scheduler.streams[lane].timeline, NULL);
}
