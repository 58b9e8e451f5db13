/* Mutexes that follow scope, and waits on the monotonic clock. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "libs/base/clock.h"

static inline void lock_release(pthread_mutex_t *const *held) {
    pthread_mutex_unlock(*held);
}

/* Holds the mutex until the end of the scope. */
#define HOLD(mutex)                                                                       \
    __attribute__((cleanup(lock_release), unused)) pthread_mutex_t *const held = (mutex); \
    pthread_mutex_lock(held)

/* With the mutex held. Returns false once the deadline has passed. */
static inline bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                        int64_t deadline_ns) {
    struct timespec deadline = timespec_from_ns(deadline_ns);
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}
