/* Makes the advice in a miss's cause true for this command.
 *
 * The daemon knows whether a prefix map would let an entry through (checkouts/remap_advice.h). Only
 * the launcher knows whether KILN_REMAP=1 would add one, and what a link's flags ask for. */
#pragma once

#include "services/cache/launcher/launch_state.h"

/* After a search. It costs nothing unless the cause blames the checkout's path. */
void advice_review(struct launch *launch);
