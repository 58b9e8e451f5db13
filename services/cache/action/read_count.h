/* How much a launcher has read from a pipe, in memory that it shares with its observer. */
#pragma once

#include <stdint.h>

struct read_count {
    uint64_t value; /* twice the bytes, and one more during a read */
};

static inline uint64_t read_count_get(const struct read_count *count) {
    return __atomic_load_n(&count->value, __ATOMIC_SEQ_CST);
}

static inline void read_count_begin(struct read_count *count) {
    __atomic_fetch_add(&count->value, 1, __ATOMIC_SEQ_CST);
}

static inline void read_count_end(struct read_count *count, uint64_t bytes) {
    __atomic_fetch_add(&count->value, 2 * bytes - 1, __ATOMIC_SEQ_CST);
}
