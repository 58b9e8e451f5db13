/* Chooses allocations. Each byte has the same chance, so the distances between samples are
 * exponential, and a thread counts one down without a word to any other. */
#pragma once

#include "services/heap/preload/thread.h"

/* A mean of 0 is off, and 1 takes every allocation. With a seed other than 0, a program of one
 * thread gets the same samples each time. */
void sampler_configure(uint64_t sample_bytes, uint64_t max_allocation_bytes, uint64_t seed);
/* In a forked child, which is not to repeat its parent's draws. */
void sampler_reseed(void);

/* The fast path. If it returns false, ask sampler_decide. */
static inline bool sampler_skips(size_t size) {
    size_t countdown = this_thread.countdown;
    if (__builtin_expect(size >= countdown, false))
        return false;
    this_thread.countdown = countdown - size;
    return true;
}

#define SAMPLER_REFUSES (-1.0F)

/* Returns the probability that an allocation had of being sampled, or 0 if it is not, or
 * SAMPLER_REFUSES. */
float sampler_decide(size_t size);
bool sampler_would_refuse(size_t size);
