/* What the launcher does with a hit. */
#pragma once

#include "services/cache/launcher/launch_state.h"

/* `answer` is the body of the daemon's HIT. Returns whether the result was delivered. If not, the
 * launch's delivery has the outcome. */
bool hit_take(struct launch *launch, struct span answer);
