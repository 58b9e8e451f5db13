#include "services/gpu/runtime/watcher.h"

#include <signal.h>
#include <string.h>

#include "libs/base/lock.h"
#include "services/gpu/runtime/runtime.h"

#define DOZE_NS NS_PER_MS

/* The next value of its timeline if a job needs that or a later one, and else 0. Going one by one
 * gives the trace the end of each pass. */
static uint64_t next_due(const struct stream *stream) {
    const struct job *job = stream->gpu->scheduler.jobs;
    while (job && job->end.values[stream->lane] <= stream->reached)
        job = job->next;
    return job ? stream->reached + 1 : 0;
}

static void *watch(void *context) {
    struct stream *stream = context;
    struct kiln_gpu *gpu = stream->gpu;
    struct scheduler *scheduler = &gpu->scheduler;
    uint64_t seen = 0; /* what was submitted before the latest doze */
    scheduler_lock(gpu);
    while (!scheduler->is_stopping) {
        uint64_t due = next_due(stream);
        if (scheduler->ending) {
            scheduler_unlock(gpu);
            scheduler_lock(gpu);
        } else if (due && (due <= seen || scheduler->waiting_count)) {
            struct milestone milestone = {0};
            milestone.values[stream->lane] = due;
            scheduler_await(gpu, milestone, INT64_MAX);
        } else if (seen != stream->submitted) {
            seen = stream->submitted;
            condition_wait_until(&stream->wake, &scheduler->lock, clock_monotonic_ns() + DOZE_NS);
        } else {
            stream->is_asleep = true;
            pthread_cond_wait(&stream->wake, &scheduler->lock);
        }
    }
    scheduler_unlock(gpu);
    return NULL;
}

int watcher_start(struct stream *stream) {
    /* The program's signals are for its own threads. */
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    int code = pthread_create(&stream->watcher, NULL, watch, stream);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    return code ? fail(-ENOMEM, "start a thread: %s", strerror(code)) : 0;
}

void watchers_alert(struct kiln_gpu *gpu) {
    struct scheduler *scheduler = &gpu->scheduler;
    for (struct stream *s = scheduler->streams; s < scheduler->streams + KILN_GPU_LANE_COUNT; s++)
        if (s->submitted > s->reached &&
            (MOVE_LEAVING(s->is_asleep, false) || scheduler->waiting_count))
            pthread_cond_signal(&s->wake);
}

void watchers_stop(struct kiln_gpu *gpu) {
    struct scheduler *scheduler = &gpu->scheduler;
    for (struct stream *s = scheduler->streams; s < scheduler->streams + KILN_GPU_LANE_COUNT; s++) {
        if (!s->timeline)
            continue;
        {
            HOLD(&scheduler->lock);
            scheduler->is_stopping = true;
            pthread_cond_signal(&s->wake);
        }
        pthread_join(s->watcher, NULL);
    }
}
