/* Plain numbers that many threads add to. */
#pragma once

#include <stdint.h>

#define counter_add(counter, amount) \
    ((void)__atomic_fetch_add(counter, (uint64_t)(amount), __ATOMIC_RELAXED))

static inline uint64_t counter_read(const uint64_t *counter) {
    return __atomic_load_n(counter, __ATOMIC_RELAXED);
}
