/* Tells `free`, with no lock, that a block is not among the samples.
 *
 * Two tables count the sampled blocks by their addresses. `free` reads the first as a bit for each
 * count, which stays in the processor's cache. The second keeps a heap of many gigabytes, which
 * crowds the first, from the lock. A count that has reached its most stays there. */
#pragma once

#include "services/heap/preload/thread.h"

enum {
    FIRST_FILTER_SIZE = 1 << 16,
    SECOND_FILTER_BITS = 20,
};

extern struct filter {
    uint64_t first_bits[FIRST_FILTER_SIZE / 64];
    uint8_t first_counts[FIRST_FILTER_SIZE];
    uint8_t second_counts[1 << SECOND_FILTER_BITS];
} filter HIDDEN;

/* Blocks that lie together share a cache line of bits. */
static inline size_t first_place(const void *block) {
    return ((uintptr_t)block >> 4) % FIRST_FILTER_SIZE;
}

static inline size_t second_place(const void *block) {
    return (uintptr_t)block * UINT64_C(0xff51afd7ed558ccd) >> (64 - SECOND_FILTER_BITS);
}

static inline bool filter_may_hold(const void *block) {
    size_t place = first_place(block);
    uint64_t bits = __atomic_load_n(&filter.first_bits[place / 64], __ATOMIC_RELAXED);
    return __builtin_expect(bits >> place % 64 & 1, 0) &&
           __atomic_load_n(&filter.second_counts[second_place(block)], __ATOMIC_RELAXED);
}

/* By 1 or -1, and by one thread at a time. */
static inline void filter_change(const void *block, int change) {
    size_t place = first_place(block);
    uint8_t *counts[] = {&filter.first_counts[place], &filter.second_counts[second_place(block)]};
    for (int i = 0; i < 2; i++)
        if (*counts[i] != UINT8_MAX)
            __atomic_store_n(counts[i], (uint8_t)(*counts[i] + change), __ATOMIC_RELAXED);
    uint64_t *bits = &filter.first_bits[place / 64], bit = UINT64_C(1) << place % 64;
    __atomic_store_n(bits, *counts[0] ? *bits | bit : *bits & ~bit, __ATOMIC_RELAXED);
}
