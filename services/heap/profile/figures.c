#include "services/heap/profile/figures.h"

#include <math.h>
#include <stddef.h>

#define DEVIATIONS 3.0
#define MAX_VARIANCE 0x1p120

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

void figures_repair(struct figures *figures) {
    struct amount *allocated = &figures->amounts[MEASURE_ALLOCATED];
    allocated->bytes = least(allocated->bytes, INT64_MAX);
    allocated->count = least(allocated->count, INT64_MAX);
    for (struct amount *amount = figures->amounts; amount < figures->amounts + MEASURE_COUNT;
         amount++) {
        amount->bytes = least(amount->bytes, allocated->bytes);
        amount->count = least(amount->count, allocated->count);
        /* Also what rounding has left of a variance that was added and taken off again. */
        if (!(amount->variance > 0 && amount->variance < MAX_VARIANCE) || amount->bytes == 0)
            amount->variance = 0;
    }
}

struct figures figures_of_tally(const struct tally *tally, uint64_t peak_epoch) {
    struct figures figures = {
        .amounts = {
            [MEASURE_RETAINED] = tally->retained,
            [MEASURE_ALLOCATED] = tally->allocated,
            [MEASURE_PEAK] = tally->peak_epoch == peak_epoch ? tally->peak : tally->retained,
        }};
    figures_repair(&figures);
    return figures;
}

uint64_t sum_of(uint64_t a, uint64_t b) {
    return least(least(a, INT64_MAX) + least(b, INT64_MAX), INT64_MAX);
}

void amount_add(struct amount *sum, const struct amount *amount) {
    sum->bytes = sum_of(sum->bytes, amount->bytes);
    sum->count = sum_of(sum->count, amount->count);
    sum->variance += amount->variance;
}

void figures_add(struct figures *sum, const struct figures *figures) {
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        amount_add(&sum->amounts[i], &figures->amounts[i]);
    for (size_t i = 0; i < LIFETIME_COUNT; i++)
        sum->lifetimes[i] = sum_of(sum->lifetimes[i], figures->lifetimes[i]);
}

/* The samples' own variance says too little when they are few, and nothing when there are none. So
 * this is the upper side of the score interval of a Poisson count, in bytes. */
uint64_t sampling_error(double variance, uint64_t sample_bytes) {
    double slack = sample_bytes > 1 ? DEVIATIONS * (double)sample_bytes / 2 : 0;
    return (uint64_t)fmin(ceil(DEVIATIONS * (slack + sqrt(variance + slack * slack))), 0x1p62);
}
