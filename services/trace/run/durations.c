#include "services/trace/run/durations.h"

#include "libs/base/cleanup.h"

enum {
    BUCKETS = 1 << DURATION_BUCKET_BITS,
};

uint32_t *durations_new_page(struct durations *durations, uint32_t function, uint32_t page) {
    if (vector_extend(&durations->functions, (size_t)function + 1) < 0)
        return NULL;
    uint32_t histogram =
        durations->functions.items[function] ?: (uint32_t)durations->histograms.count + 1;
    if (vector_extend(&durations->histograms, histogram) < 0 ||
        vector_extend(&durations->pages, durations->pages.count + 1) < 0)
        return NULL;
    durations->functions.items[function] = histogram;
    durations->histograms.items[histogram - 1].pages[page] = (uint32_t)durations->pages.count;
    return vector_last(&durations->pages)->counts;
}

static uint64_t middle_of(uint32_t page, uint64_t bucket) {
    return page == 0 ? bucket
                     : ((BUCKETS + bucket) << (page - 1)) + (UINT64_C(1) << (page - 1)) / 2;
}

void durations_describe(const struct durations *durations, struct totals *totals) {
    static const uint64_t percents[] = {50, 90, 99};
    uint64_t *results[] = {&totals->p50_ns, &totals->p90_ns, &totals->p99_ns};
    uint64_t seen = 0;
    size_t next = 0;
    for (uint32_t page = 0; page < DURATION_PAGES && next < ARRAY_SIZE(percents); page++) {
        const uint32_t *counts = durations_page(durations, (uint32_t)totals->function, page);
        for (uint64_t bucket = 0; counts && bucket < BUCKETS; bucket++) {
            seen += counts[bucket];
            uint64_t ns = middle_of(page, bucket);
            ns = ns < totals->min_ns ? totals->min_ns : ns > totals->max_ns ? totals->max_ns : ns;
            while (next < ARRAY_SIZE(percents) && seen > totals->calls * percents[next] / 100)
                *results[next++] = ns;
        }
    }
}

void durations_cleanup(struct durations *durations) {
    vector_cleanup(&durations->functions);
    vector_cleanup(&durations->histograms);
    vector_cleanup(&durations->pages);
}
