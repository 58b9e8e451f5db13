/* The fields of perf's sample record. Its event says which it has. */
#pragma once

#include <linux/perf_event.h>

#include "libs/symbols/unwinder.h"

struct perf_sample {
    uint64_t ip;
    uint32_t process_id;
    uint32_t thread_id;
    uint64_t time_ns;
    uint64_t period;
    /* Where a leader samples for its group: each member's count so far and its id come first in
     * entries of `member_bytes`. */
    struct span members;
    size_t member_bytes;
    struct span chain; /* addresses from the innermost on, with markers of their context */
    bool has_stack;    /* and the registers of x86-64 */
    struct unwind_state user;
};

/* Returns false if the record is too short for its fields. */
bool perf_sample_parse(const struct perf_event_attr *event, struct cursor in,
                       struct perf_sample *ret);
