/* Runs the tool when there is no hit, and tells the daemon of it. */
#pragma once

#include "services/cache/launcher/launch_state.h"

/* Fills in what `miss` says of the command. */
void miss_describe(struct launch *launch);

/* Becomes the tool; or under `kiln build` runs it, logs it, and ends as it did. */
_Noreturn void miss_run_bare(struct launch *launch, enum reason reason, const char *culprit);

/* The same, after it has counted the reason. `culprit` may be NULL. */
_Noreturn void miss_run_uncached(struct launch *launch, enum reason reason, const char *culprit);

/* Has the executor run the tool, and the daemon store the run.
 * Returns its exit status, or dies of its signal. */
int miss_run_and_store(struct launch *launch);

/* The parts of that, for an audit. */

struct observed_run {
    struct execution execution;
    int64_t start_ns; /* by the clock that stamps files */
    bool reads_input;
};

/* Holds signals. Like the next, it does not return if the tool has to run unobserved. */
void miss_begin(struct launch *launch, struct signal_state *signals);
/* `run` is zeroed, and its execution needs its cleanup. */
void miss_observe(struct launch *launch, const struct signal_state *signals, bool is_muted,
                  struct observed_run *run);
void miss_count_uncached(struct launch *launch, enum reason reason, const char *culprit);
/* Logs the run under the miss's cause. Returns the exit status, or dies of the tool's signal. */
int miss_conclude(struct launch *launch, const struct signal_state *signals,
                  const struct observed_run *run, bool stores);
