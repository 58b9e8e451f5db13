/* The runner: logs a live profile's top stacks and writes them to a file, as trigger.h says when.
 */
#pragma once

#include "cli/heap/client.h"

struct runner_options {
    uint32_t check_interval_secs;
    uint32_t report_pct_change_trigger;
    const char *reporting_path;
    bool expand_frames;
    bool gen_flamegraphs;
    bool measure_allocated_not_retained;
};

/* The flags set the options. */
extern struct runner_options runner_options;
extern const struct flag runner_flags[];

/* Makes the reporting path, so that a mistake shows before anything has run. */
int runner_prepare(struct error *err);

/* Of one process, or for 0 of all that run. It returns when `stop_fd` is readable, or without one
 * when the profile has ended. It reports its own failures, and outlasts the service. */
void runner_run(const struct options *options, const char *profile_id, uint32_t pid, int stop_fd);
