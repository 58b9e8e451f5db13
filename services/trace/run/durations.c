#include "services/trace/run/durations.h"

#include "libs/base/cleanup.h"

enum {
    BUCKETS = 1 << DURATION_BUCKET_BITS,
};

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
        uint32_t index =
            id_map_find(&durations->page_indexes, id_pair((uint32_t)totals->function, page));
        for (uint64_t bucket = 0; index != ID_NONE && bucket < BUCKETS; bucket++) {
            seen += durations->pages.items[index].counts[bucket];
            uint64_t ns = middle_of(page, bucket);
            ns = ns < totals->min_ns ? totals->min_ns : ns > totals->max_ns ? totals->max_ns : ns;
            while (next < ARRAY_SIZE(percents) && seen > totals->calls * percents[next] / 100)
                *results[next++] = ns;
        }
    }
}

void durations_cleanup(struct durations *durations) {
    id_map_cleanup(&durations->page_indexes);
    vector_cleanup(&durations->pages);
}
