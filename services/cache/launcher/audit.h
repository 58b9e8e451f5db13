/* Runs a command although it has hit, and compares: KILN_AUDIT.
 *
 * 1. The hit is not delivered. The command runs under observation, with its text kept back.
 * 2. If it leaves what the entry holds, its text is passed on, and that is all.
 * 3. If not, what it has changed is taken back, and it runs once more, in a later second. Two fresh
 *    runs that differ show a command that is not deterministic. Two that agree show a stale entry:
 *    one that depends on something which Kiln did not see.
 * 4. The daemon removes the entry, and logs the verdict as the cause of a miss. The build gets the
 *    last run's result.
 *
 * Nothing is printed, since a configure script takes any text from a compiler for a failure. */
#pragma once

#include "services/cache/launcher/launch_state.h"

/* Draws the lot for this command. */
bool audit_is_due(const struct launch *launch);

/* `encoded` is the hit's result. Returns false if its files are damaged. */
bool audit_take_hit(struct launch *launch, const struct result *result, struct span encoded);

/* After that. Returns the exit status, or dies of the tool's signal. */
int audit_run(struct launch *launch);
