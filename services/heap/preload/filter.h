/* Tells `free`, with no lock, that a block is not among the samples.
 *
 * Two tables count the sampled blocks by a hash of their addresses. The first stays in the
 * processor's cache. The second keeps a heap of many gigabytes, which crowds the first, from the
 * lock. A count that has reached its most stays there. */
#pragma once

#include "services/heap/preload/thread.h"

enum {
    FIRST_FILTER_BITS = 16,
    SECOND_FILTER_BITS = 20,
};

extern uint8_t first_filter[1 << FIRST_FILTER_BITS] HIDDEN;
extern uint8_t second_filter[1 << SECOND_FILTER_BITS] HIDDEN;

static inline uint8_t *first_count(const void *block) {
    return &first_filter[(uint32_t)(uintptr_t)block * 0x9e3779b1U >> (32 - FIRST_FILTER_BITS)];
}

static inline uint8_t *second_count(const void *block) {
    return &second_filter[(uintptr_t)block * UINT64_C(0xff51afd7ed558ccd) >>
                          (64 - SECOND_FILTER_BITS)];
}

static inline bool filter_may_hold(const void *block) {
    return __builtin_expect(__atomic_load_n(first_count(block), __ATOMIC_RELAXED), 0) &&
           __atomic_load_n(second_count(block), __ATOMIC_RELAXED);
}

/* By 1 or -1, and by one thread at a time. */
static inline void filter_change(const void *block, int change) {
    uint8_t *counts[] = {first_count(block), second_count(block)};
    for (int i = 0; i < 2; i++)
        if (*counts[i] != UINT8_MAX)
            __atomic_store_n(counts[i], (uint8_t)(*counts[i] + change), __ATOMIC_RELAXED);
}
