#include "libs/base/chore.h"

#include "libs/base/cleanup.h"
#include "libs/base/lock.h"

struct chore {
    struct chore_options options;
    pthread_t thread;
    atomic_bool stop;
    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t woken;
    bool is_hastened;
    bool is_working;
};

/* Returns false if the thread is to stop. */
static bool await_turn(struct chore *chore, int64_t delay_ns) {
    int64_t deadline_ns = clock_monotonic_ns() + delay_ns;
    HOLD(&chore->mutex);
    chore->is_working = false;
    while (!chore->stop && !chore->is_hastened &&
           condition_wait_until(&chore->woken, &chore->mutex, deadline_ns))
        continue;
    chore->is_hastened = false;
    chore->is_working = true;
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
    *chore = (struct chore){
        .options = *options,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .woken = PTHREAD_COND_INITIALIZER,
    };
    int r = -pthread_create(&chore->thread, NULL, serve, chore);
    if (r < 0)
        return r;
    *ret = MOVE(chore);
    return 0;
}

void chore_free(struct chore *chore) {
    if (!chore)
        return;
    chore->stop = true;
    chore_hasten(chore);
    pthread_join(chore->thread, NULL);
    free(chore);
}

void chore_hasten(struct chore *chore) {
    HOLD(&chore->mutex);
    chore->is_hastened = true;
    pthread_cond_signal(&chore->woken);
}

bool chore_is_busy(struct chore *chore) {
    HOLD(&chore->mutex);
    return chore->is_hastened || chore->is_working;
}
