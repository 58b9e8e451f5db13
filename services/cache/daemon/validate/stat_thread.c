#include "services/cache/daemon/validate/stat_thread.h"

#include <pthread.h>
#include <stdatomic.h>

#include "libs/base/clock.h"

enum {
    /* The helper is usually a few stats from done, which is less than a sleep and a wake-up. */
    SPIN_NS = 50000,
};

enum state {
    STATE_FREE,
    STATE_OFFERED,
    STATE_WORKING,
    STATE_DONE,
    STATE_QUITTING,
};

struct stat_thread {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t offered;
    pthread_cond_t done;
    _Atomic enum state state; /* changes under the mutex */
    void (*work)(void *context);
    void *context;
};

static void *serve(void *argument) {
    struct stat_thread *helper = argument;
    pthread_mutex_lock(&helper->mutex);
    while (helper->state != STATE_QUITTING) {
        if (helper->state != STATE_OFFERED) {
            pthread_cond_wait(&helper->offered, &helper->mutex);
            continue;
        }
        helper->state = STATE_WORKING;
        pthread_mutex_unlock(&helper->mutex);
        helper->work(helper->context);
        pthread_mutex_lock(&helper->mutex);
        helper->state = STATE_DONE;
        pthread_cond_signal(&helper->done);
    }
    pthread_mutex_unlock(&helper->mutex);
    return NULL;
}

int stat_thread_new(struct stat_thread **ret) {
    AUTO(memory) struct stat_thread *helper = malloc(sizeof(*helper));
    if (!helper)
        return -ENOMEM;
    *helper = (struct stat_thread){
        .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .offered = PTHREAD_COND_INITIALIZER,
        .done = PTHREAD_COND_INITIALIZER,
    };
    int r = -pthread_create(&helper->thread, NULL, serve, helper);
    if (r == 0)
        *ret = MOVE(helper);
    return r;
}

void stat_thread_free(struct stat_thread *helper) {
    if (!helper)
        return;
    pthread_mutex_lock(&helper->mutex);
    helper->state = STATE_QUITTING;
    pthread_cond_signal(&helper->offered);
    pthread_mutex_unlock(&helper->mutex);
    pthread_join(helper->thread, NULL);
    free(helper);
}

bool stat_thread_offer(struct stat_thread *helper, void (*work)(void *context), void *context) {
    pthread_mutex_lock(&helper->mutex);
    bool is_free = helper->state == STATE_FREE;
    if (is_free) {
        helper->work = work;
        helper->context = context;
        helper->state = STATE_OFFERED;
    }
    pthread_mutex_unlock(&helper->mutex);
    if (is_free)
        pthread_cond_signal(&helper->offered);
    return is_free;
}

void stat_thread_withdraw(struct stat_thread *helper) {
    int64_t deadline = clock_monotonic_ns() + SPIN_NS;
    while (helper->state == STATE_WORKING && clock_monotonic_ns() < deadline)
        continue;
    pthread_mutex_lock(&helper->mutex);
    while (helper->state == STATE_WORKING)
        pthread_cond_wait(&helper->done, &helper->mutex);
    helper->state = STATE_FREE;
    pthread_mutex_unlock(&helper->mutex);
}
