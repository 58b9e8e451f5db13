/* How a build's commands lie in time, and what could come of making some of them faster. */
#pragma once

#include "services/trace/builds/program_path.h"

/* Zero is an empty one. AUTO(schedule) releases one. */
struct schedule {
    const struct run *run;
    uint64_t work_ns; /* the sum of all durations */
    uint64_t busy_ns; /* with at least one command running */
    uint64_t lane_count;
    /* The longest chain of commands that each needed the one before: with any number of cores, the
     * build would still take this long. */
    uint64_t critical_ns;
    VECTOR(uint32_t) critical_path;
    /* For each command: how long it was the only one. */
    VECTOR(uint64_t) alone_ns;
    /* The most that the peaks of commands which ran at once add up to, and those commands' number;
     * and for how long that sum was above `tight_bytes`. */
    uint64_t peak_bytes;
    uint64_t peak_count;
    uint64_t tight_ns;

    /* The above is of the commands, apart from steps that hold others. These are of all programs.
     */
    struct program_times programs;
    struct program_path path;
};
void schedule_cleanup(struct schedule *schedule);

int schedule_make(const struct run *run, uint64_t tight_bytes, struct schedule *ret);

/* The most wall time that the build could gain, if each command took so much less. */
int schedule_bound_saving(const struct schedule *schedule, const uint64_t *cuts_ns, uint64_t *ret);
