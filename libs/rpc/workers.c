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
    bool is_summoned;
};

/* While a job waits, one worker is always on its way; but only one. Whoever ends a job first takes
 * the next, so under load few threads sleep and wake. */
struct workers {
    void (*work)(struct job *job);
    pthread_mutex_t mutex;
    pthread_cond_t one_ended;
    struct job *jobs;
    bool has_summoned;
    struct worker *idle;  /* the latest first, so that the others can end */
    struct worker *ended; /* the next to end joins it */
    unsigned count;
    bool is_closing;
};

int workers_new(void (*work)(struct job *job), struct workers **ret) {
    struct workers *workers = malloc(sizeof(*workers));
    if (!workers)
        return -ENOMEM;
    *workers =
        (struct workers){work, PTHREAD_MUTEX_INITIALIZER, .one_ended = PTHREAD_COND_INITIALIZER};
    *ret = workers;
    return 0;
}

static void bury(struct worker *worker) {
    if (worker)
        pthread_join(worker->thread, NULL);
    free(worker);
}

static void *serve(void *argument);

/* With the mutex held. */
static void summon(struct workers *workers) {
    if (workers->has_summoned)
        return;
    struct worker *worker = workers->idle;
    if (worker) {
        DL_DELETE(workers->idle, worker);
        workers->has_summoned = worker->is_summoned = true;
        pthread_cond_signal(&worker->woken);
    } else if ((worker = malloc(sizeof(*worker)))) {
        *worker = (struct worker){workers, .woken = PTHREAD_COND_INITIALIZER, .is_summoned = true};
        workers->has_summoned = pthread_create(&worker->thread, NULL, serve, worker) == 0;
        workers->count += workers->has_summoned;
        if (!workers->has_summoned)
            free(worker);
    }
}

/* With the mutex held. Returns whether it was summoned. */
static bool rest(struct worker *worker) {
    struct workers *workers = worker->workers;
    int64_t deadline_ns = clock_monotonic_ns() + IDLE_NS;
    DL_PREPEND(workers->idle, worker);
    while (!worker->is_summoned && !workers->is_closing &&
           condition_wait_until(&worker->woken, &workers->mutex, deadline_ns))
        continue;
    if (!worker->is_summoned)
        DL_DELETE(workers->idle, worker);
    return worker->is_summoned;
}

static struct job *await_job(struct worker *worker) {
    struct workers *workers = worker->workers;
    HOLD(&workers->mutex);
    do
        workers->has_summoned &= !MOVE_LEAVING(worker->is_summoned, false);
    while (!workers->jobs && rest(worker));
    struct job *job = workers->jobs;
    if (job)
        DL_DELETE(workers->jobs, job);
    if (workers->jobs)
        summon(workers);
    return job;
}

static void *serve(void *argument) {
    struct worker *worker = argument;
    struct workers *workers = worker->workers;
    for (struct job *job; (job = await_job(worker));)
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

int workers_start(struct workers *workers, struct job *job) {
    HOLD(&workers->mutex);
    summon(workers);
    if (!workers->has_summoned)
        return -EAGAIN;
    DL_APPEND(workers->jobs, job);
    return 0;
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
