#include "services/trace/run/tracks.h"

#include "libs/base/cleanup.h"

int tracks_split_at_time(const struct tracks *tracks, uint64_t time_ns, uint64_t *ret_counts,
                         struct error *err) {
    struct event events[BATCH_EVENTS];
    for (size_t t = 0; t < tracks->thread_count; t++) {
        const struct block *blocks = tracks->blocks + tracks->threads[t].first_block;
        size_t begun =
            COUNT_LEADING(i, tracks->threads[t].block_count, blocks[i].first_ns < time_ns);
        const struct block *block = begun ? &blocks[begun - 1] : NULL;
        ret_counts[t] = block ? block->earlier_count + block->count : 0;
        if (!block || block->last_ns < time_ns)
            continue;
        int r = tracks->load(tracks->context, block, events, err);
        if (r < 0)
            return r;
        ret_counts[t] =
            block->earlier_count + COUNT_LEADING(i, block->count, events[i].time < time_ns);
    }
    return 0;
}

static uint64_t sum_of(const uint64_t *counts, size_t count) {
    uint64_t sum = 0;
    while (count > 0)
        sum += counts[--count];
    return sum;
}

int tracks_split_at_rank(const struct tracks *tracks, uint64_t rank, uint64_t *ret_counts,
                         struct error *err) {
    size_t count = tracks->thread_count;
    AUTO(memory) uint64_t *next_counts = calloc(count + 1, sizeof(*next_counts));
    /* The latest time before which there are no more than `rank` events. */
    uint64_t time_ns = 0;
    int r = next_counts ? 0 : -ENOMEM;
    for (uint64_t step = UINT64_C(1) << 62; step > 0 && r == 0; step /= 2)
        if ((r = tracks_split_at_time(tracks, time_ns + step, next_counts, err)) == 0 &&
            sum_of(next_counts, count) <= rank)
            time_ns += step;
    if (r < 0 || (r = tracks_split_at_time(tracks, time_ns, ret_counts, err)) < 0 ||
        (r = tracks_split_at_time(tracks, time_ns + 1, next_counts, err)) < 0)
        return r;
    uint64_t left = rank - sum_of(ret_counts, count);
    for (size_t t = 0; t < count; t++) {
        uint64_t taken =
            next_counts[t] - ret_counts[t] < left ? next_counts[t] - ret_counts[t] : left;
        ret_counts[t] += taken;
        left -= taken;
    }
    return 0;
}
