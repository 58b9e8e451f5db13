#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

static inline int64_t timespec_to_ns(struct timespec time) {
    /* Unsigned, because a file's mtime can be any number at all. */
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec);
}

static inline struct timespec timespec_from_ns(int64_t ns) {
    struct timespec time = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    return time;
}

static inline int64_t clock_read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_to_ns(now);
}

static inline int64_t clock_monotonic_ns(void) {
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* The time since `*mark`, which moves to now: times consecutive phases. */
static inline uint64_t clock_lap_ns(int64_t *mark) {
    int64_t start = *mark;
    *mark = clock_monotonic_ns();
    return (uint64_t)(*mark - start);
}

/* May return early on a signal. */
static inline void clock_sleep_ns(int64_t ns) {
    struct timespec time = timespec_from_ns(ns);
    nanosleep(&time, NULL);
}
