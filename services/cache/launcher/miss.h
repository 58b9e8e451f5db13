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
