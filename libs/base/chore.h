/* Work that is started again and again, on a thread of its own because it may block. Zero is one
 * that is not under way. One thread makes all of these calls. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct chore {
    bool is_started;
    pthread_t thread;
};

static inline bool chore_is_busy(struct chore *chore) {
    return chore->is_started = chore->is_started && pthread_tryjoin_np(chore->thread, NULL) != 0;
}

/* It must not be busy. Without a thread to be had, nothing happens. */
static inline void chore_start(struct chore *chore, void *(*run)(void *context), void *context) {
    chore->is_started = pthread_create(&chore->thread, NULL, run, context) == 0;
}

static inline void chore_finish(struct chore *chore) {
    if (chore->is_started)
        pthread_join(chore->thread, NULL);
    chore->is_started = false;
}
