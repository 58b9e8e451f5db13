/* Ends a command whose stdout or stderr failed while the launcher was writing the tool's text, or
 * that cannot work while it is observed.
 *
 * Only the tool knows what it does about that: gcc fails for its output and not for a warning, and
 * clang for both. But it wrote into the launcher's pipe, or on a hit did not run. So:
 *
 * 1. The outputs that it made are removed, and it runs once more, unobserved.
 * 2. In place of the stream that failed it gets one that is sure to fail. The real one has the text
 *    that fitted; were there room again by now, that text would be there twice.
 * 3. Of its text on the other stream, the lines that have been passed on already are left out.
 *
 * A run that is not known to be safe to repeat, such as a script that appends to a file, fails
 * instead if its stdout is cut short or a pipe is broken. */
#pragma once

#include "services/cache/launcher/launch_state.h"

/* After a hit. `streams` has STREAM_COUNT items. */
_Noreturn void rerun_after_hit(struct launch *launch, const struct result *result,
                               const struct stream_outcome *streams);

/* After a miss that observation has hindered, with signals held. Step 3 holds for both streams. */
_Noreturn void rerun_unobserved(struct launch *launch, const struct execution *run,
                                const struct signal_state *signals);

/* After a miss, with signals held. Returns if no stream has failed. */
void rerun_if_text_was_lost(struct launch *launch, const struct execution *run,
                            const struct signal_state *signals);
