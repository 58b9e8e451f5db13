/* The runner's rule: at each interval, report if the bytes have moved far enough since the last
 * report. The clock and the profile are passed in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct trigger {
    int64_t interval_ns;
    uint32_t percent; /* a change must be greater, up or down. Before the first report, any is */

    void *context;
    int64_t (*now_ns)(void *context);
    /* Returns false if the runner is to end instead. */
    bool (*wait_until)(void *context, int64_t deadline_ns);
    /* These two return whether they could. If not, the next check is as if this had not been. */
    bool (*measure)(void *context, uint64_t *ret_bytes);
    bool (*report)(void *context, uint64_t bytes, uint64_t reported_bytes);
};

/* A check that is overdue, as after a suspend, is made once. */
void trigger_run(const struct trigger *trigger);

/* kiln-heap-TIME-BYTESB, with the time in ISO 8601 and UTC. */
struct report_name {
    char text[80];
};
struct report_name report_name_of(int64_t unix_ns, uint64_t bytes);
