/* The threads' events as one sequence: by time, and at equal times by thread. */
#pragma once

#include "services/trace/run/batch.h"
#include "services/trace/run/run.h"

struct tracks {
    const struct thread *threads;
    size_t thread_count;
    const struct block *blocks;
    /* Fills in `block->count` events. */
    int (*load)(void *context, const struct block *block, struct event *ret, struct error *err);
    void *context;
};

/* These fill in, for each thread, how many of its events come before a time, or are among the
 * first `rank` of the sequence. */
int tracks_split_at_time(const struct tracks *tracks, uint64_t time_ns, uint64_t *ret_counts,
                         struct error *err);
int tracks_split_at_rank(const struct tracks *tracks, uint64_t rank, uint64_t *ret_counts,
                         struct error *err);
