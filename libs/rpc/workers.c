#include "libs/rpc/workers.h"

#include <utlist.h>

#include "libs/base/cleanup.h"
#include "libs/base/lock.h"

#define IDLE_NS (10 * NS_PER_SECOND)

struct worker {
    struct workers *workers;
    struct worker *prev, *next; /* while it is idle */
    pthread_t thread;
    pthread_cond_t woken;
    void *job;
};

struct workers {
    void (*work)(void *job);
    pthread_mutex_t mutex;
    pthread_cond_t one_ended;
    struct worker *idle;  /* the latest first, so that the others can end */
    struct worker *ended; /* the next to end joins it */
    unsigned count;
    bool is_closing;
};

int workers_new(void (*work)(void *job), struct workers **ret) {
    struct workers *workers = malloc(sizeof(*workers));
    if (!workers)
        return -ENOMEM;
    *workers = (struct workers){work, PTHREAD_MUTEX_INITIALIZER, .one_ended = PTHREAD_COND_INITIALIZER};
    *ret = workers;
    return 0;
}

static void bury(struct worker *worker) {
    if (worker)
        pthread_join(worker->thread, NULL);
    free(worker);
}

static void *await_job(struct worker *worker) {
    struct workers *workers = worker->workers;
    int64_t deadline_ns = clock_monotonic_ns() + IDLE_NS;
    HOLD(&workers->mutex);
    worker->job = NULL;
    DL_PREPEND(workers->idle, worker);
    while (!worker->job && !workers->is_closing &&
           condition_wait_until(&worker->woken, &workers->mutex, deadline_ns))
        continue;
    if (!worker->job)
        DL_DELETE(workers->idle, worker);
    return worker->job;
}

static void *serve(void *argument) {
    struct worker *worker = argument;
    struct workers *workers = worker->workers;
    for (void *job = worker->job; job; job = await_job(worker))
        workers->work(job);
    pthread_mutex_lock(&workers->mutex);
    struct worker *previous = workers->ended;
    workers->ended = worker;
    workers->count--;
    pthread_cond_signal(&workers->one_ended);
    pthread_mutex_unlock(&workers->mutex);
    bury(previous);
    return NULL;
}

int workers_start(struct workers *workers, void *job) {
    HOLD(&workers->mutex);
    struct worker *worker = workers->idle;
    if (worker) {
        DL_DELETE(workers->idle, worker);
        worker->job = job;
        return -pthread_cond_signal(&worker->woken);
    }
    if (!(worker = malloc(sizeof(*worker))))
        return -ENOMEM;
    *worker = (struct worker){workers, .woken = PTHREAD_COND_INITIALIZER, .job = job};
    int r = -pthread_create(&worker->thread, NULL, serve, worker);
    if (r < 0)
        free(worker);
    workers->count += r == 0;
    return r;
}

void workers_free(struct workers *workers) {
    if (!workers)
        return;
    pthread_mutex_lock(&workers->mutex);
    workers->is_closing = true;
    for (struct worker *worker = workers->idle; worker; worker = worker->next)
        pthread_cond_signal(&worker->woken);
    while (workers->count > 0)
        pthread_cond_wait(&workers->one_ended, &workers->mutex);
    pthread_mutex_unlock(&workers->mutex);
    bury(workers->ended);
    free(workers);
}
