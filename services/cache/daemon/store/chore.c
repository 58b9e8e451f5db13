#include "services/cache/daemon/store/chore.h"

#include <pthread.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"

struct chore {
    struct chore_options options;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t woken;
    bool is_hastened;
    atomic_bool stop;
};

/* Returns false if it is to stop. */
static bool await_turn(struct chore *chore, int64_t delay_ns) {
    struct timespec deadline = timespec_from_ns(clock_monotonic_ns() + delay_ns);
    pthread_mutex_lock(&chore->mutex);
    while (!chore->stop && !chore->is_hastened &&
           pthread_cond_timedwait(&chore->woken, &chore->mutex, &deadline) == 0)
        continue;
    chore->is_hastened = false;
    pthread_mutex_unlock(&chore->mutex);
    return !chore->stop;
}

static void *serve(void *argument) {
    struct chore *chore = argument;
    const struct chore_options *options = &chore->options;
    if (options->only_when_idle)
        pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});
    for (int64_t delay_ns = options->first_delay_ns; await_turn(chore, delay_ns);
         delay_ns = options->interval_ns)
        options->work(options->context, &chore->stop);
    return NULL;
}

int chore_new(const struct chore_options *options, struct chore **ret) {
    AUTO(memory) struct chore *chore = malloc(sizeof(*chore));
    if (!chore)
        return -ENOMEM;
    *chore = (struct chore){.options = *options, .mutex = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&chore->woken, &attributes);
    int r = -pthread_create(&chore->thread, NULL, serve, chore);
    if (r == 0)
        *ret = MOVE(chore);
    return r;
}

void chore_hasten(struct chore *chore) {
    pthread_mutex_lock(&chore->mutex);
    chore->is_hastened = true;
    pthread_cond_signal(&chore->woken);
    pthread_mutex_unlock(&chore->mutex);
}

void chore_free(struct chore *chore) {
    if (!chore)
        return;
    chore->stop = true;
    chore_hasten(chore);
    pthread_join(chore->thread, NULL);
    free(chore);
}
