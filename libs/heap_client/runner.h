/* The runner watches a live profile. Whenever trigger.h says so, it writes the top stacks to a file
 * and hands a shorter report to its caller.
 *
 * It runs in `kiln`, also when a program starts it through the C API, because a thread in the
 * program would change that program's forks, signals and memory. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/client/feedback.h"
#include "libs/client/services.h"

/* Its texts last for the call that is given it. */
struct heap_report {
    struct span text;       /* lines: how the bytes have changed, and the top stacks in brief */
    const char *path;       /* of the longer report */
    const char *file_error; /* why the files are not whole, or NULL */
};

/* The first six are as the flags of the same names. */
struct heap_runner_options {
    uint32_t check_interval_secs;
    uint32_t report_pct_change_trigger;
    const char *reporting_path;
    bool expand_frames;
    bool gen_flamegraphs;
    bool measure_allocated_not_retained;
    void (*on_report)(const struct heap_report *report);
    const struct feedback *feedback;
};

/* Checks the options and makes the reporting path, so that a mistake shows before anything runs. */
int heap_runner_prepare(const struct heap_runner_options *options, struct error *err);

/* What a runner watches. */
struct heap_runner_target {
    const char *profile_id;
    uint32_t pid; /* one process, or 0 for all that run */
    int stop_fd;  /* the runner ends when this is readable; with -1, when the profile has ended */
};

/* Blocks until the end. Its failures are notices, and it outlasts a restart of the service. */
void heap_runner_run(const struct services *services, const struct heap_runner_options *options,
                     struct heap_runner_target target);

/* Both of the above, for a profile that something else has started. `profile` may be "latest".
 * With a `pid` it runs until that process ends, and it is no error if it has ended already. */
int heap_runner_attach(const struct services *services, const struct heap_runner_options *options,
                       const char *profile, uint32_t pid, struct error *err);
