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
    struct id_map page_indexes;
    VECTOR(struct duration_page { uint32_t counts[1 << DURATION_BUCKET_BITS]; }) pages;
};

static inline int durations_add(struct durations *durations, uint32_t function, uint64_t ns) {
    int bits = 64 - __builtin_clzll(ns | 1);
    uint32_t page = bits > DURATION_BUCKET_BITS ? (uint32_t)(bits - DURATION_BUCKET_BITS) : 0;
    uint32_t *index = id_map_at(&durations->page_indexes, id_pair(function, page));
    if (index && *index == ID_NONE &&
        vector_extend(&durations->pages, durations->pages.count + 1) == 0)
        *index = (uint32_t)durations->pages.count - 1;
    if (!index || *index == ID_NONE)
        return -ENOMEM;
    durations->pages.items[*index]
        .counts[(ns >> (page ? page - 1 : 0)) % (1 << DURATION_BUCKET_BITS)]++;
    return 0;
}

/* Sets the percentiles, given the function, its calls and its extremes. */
void durations_describe(const struct durations *durations, struct totals *totals);
void durations_cleanup(struct durations *durations);
