/* A bound on the memory that many threads hold together. Each takes its part through a claim. */
#pragma once

#include <errno.h>
#include <stdint.h>

struct quota {
    uint64_t max_bytes;
    uint64_t used_bytes;
};

/* Belongs to one thread. With a NULL quota it has no bound. AUTO(claim) gives all of it back. */
struct claim {
    struct quota *quota;
    uint64_t bytes;
};

/* Never waits: returns -ENOBUFS if the quota has no such room. */
static inline int claim_add(struct claim *claim, uint64_t bytes) {
    struct quota *quota = claim->quota;
    if (!quota)
        return 0;
    uint64_t used = __atomic_load_n(&quota->used_bytes, __ATOMIC_RELAXED);
    do {
        if (bytes > quota->max_bytes - used)
            return -ENOBUFS;
    } while (!__atomic_compare_exchange_n(&quota->used_bytes, &used, used + bytes, 1,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    claim->bytes += bytes;
    return 0;
}

static inline void claim_cleanup(struct claim *claim) {
    if (claim->bytes)
        __atomic_fetch_sub(&claim->quota->used_bytes, claim->bytes, __ATOMIC_RELAXED);
    claim->bytes = 0;
}
