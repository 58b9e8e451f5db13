/* A histogram for each function, with 32 buckets for each doubling. */
#pragma once

#include "services/trace/run/run.h"

enum {
    DURATION_BUCKET_BITS = 5,
    DURATION_PAGES = 64 - DURATION_BUCKET_BITS + 1,
};

/* Zero is an empty one. AUTO(durations) releases one. A function has a page for each doubling in
 * which it has had a call. */
struct durations {
    /* Each of these two holds an index into the next, plus 1; or 0. */
    VECTOR(uint32_t) functions;
    VECTOR(struct duration_histogram { uint32_t pages[DURATION_PAGES]; }) histograms;
    VECTOR(struct duration_page { uint32_t counts[1 << DURATION_BUCKET_BITS]; }) pages;
};

/* These two are behind durations_add. */
uint32_t *durations_new_page(struct durations *durations, uint32_t function, uint32_t page);

static inline uint32_t *durations_page(const struct durations *durations, uint32_t function,
                                       uint32_t page) {
    uint32_t histogram =
        function < durations->functions.count ? durations->functions.items[function] : 0;
    uint32_t index = histogram ? durations->histograms.items[histogram - 1].pages[page] : 0;
    return index ? durations->pages.items[index - 1].counts : NULL;
}

static inline int durations_add(struct durations *durations, uint32_t function, uint64_t ns) {
    int bits = 64 - __builtin_clzll(ns | 1);
    uint32_t page = bits > DURATION_BUCKET_BITS ? (uint32_t)(bits - DURATION_BUCKET_BITS) : 0;
    uint32_t *counts =
        durations_page(durations, function, page) ?: durations_new_page(durations, function, page);
    if (!counts)
        return -ENOMEM;
    counts[(ns >> (page ? page - 1 : 0)) % (1 << DURATION_BUCKET_BITS)]++;
    return 0;
}

/* Sets the percentiles, given the function, its calls and its extremes. */
void durations_describe(const struct durations *durations, struct totals *totals);
void durations_cleanup(struct durations *durations);
