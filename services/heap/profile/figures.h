/* What is known of a stack's allocations, and how sure that is. */
#pragma once

#include "libs/heap_ledger/format.h"

enum measure {
    MEASURE_RETAINED,
    MEASURE_ALLOCATED,
    MEASURE_PEAK,
    MEASURE_COUNT,
};

struct figures {
    struct amount amounts[MEASURE_COUNT];
    uint64_t lifetimes[LIFETIME_COUNT];
};

/* Whatever they held, the result has finite variances, and retains no more than was allocated. */
struct figures figures_of_tally(const struct tally *tally, uint64_t peak_epoch);
void figures_repair(struct figures *figures);

/* Sums stop at INT64_MAX. */
uint64_t sum_of(uint64_t a, uint64_t b);
void amount_add(struct amount *sum, const struct amount *amount);
void figures_add(struct figures *sum, const struct figures *figures);

static inline uint64_t whole_count(uint64_t parts) {
    return parts / COUNT_UNIT + (parts % COUNT_UNIT >= COUNT_UNIT / 2);
}

/* How far an estimate is from the truth at most, 997 times in 1,000. */
uint64_t sampling_error(double variance, uint64_t sample_bytes);
