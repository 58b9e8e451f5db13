#include "libs/heap_client/trigger.h"

#include <inttypes.h>
#include <stdio.h>

#include "libs/base/clock.h"

static bool has_moved(uint64_t from, uint64_t to, uint32_t percent) {
    unsigned __int128 change = to > from ? to - from : from - to;
    return change * 100 > (unsigned __int128)from * percent;
}

void trigger_run(const struct trigger *trigger) {
    void *context = trigger->context;
    uint64_t reported = 0;
    for (int64_t due_ns = trigger->now_ns(context) + trigger->interval_ns;
         trigger->wait_until(context, due_ns);) {
        uint64_t bytes;
        if (trigger->measure(context, &bytes) && has_moved(reported, bytes, trigger->percent) &&
            trigger->report(context, bytes, reported))
            reported = bytes;
        int64_t late_ns = trigger->now_ns(context) - due_ns;
        due_ns += (late_ns / trigger->interval_ns + 1) * trigger->interval_ns;
    }
}

struct report_name report_name_of(int64_t unix_ns, uint64_t bytes) {
    char time[32] = "";
    strftime(time, sizeof(time), "%Y-%m-%dT%H:%M:%S",
             gmtime_r(&(time_t){unix_ns / NS_PER_SECOND}, &(struct tm){0}));
    struct report_name name;
    snprintf(name.text, sizeof(name.text), "kiln-heap-%s.%03dZ-%" PRIu64 "B", time,
             (int)(unix_ns % NS_PER_SECOND / NS_PER_MS), bytes);
    return name;
}
