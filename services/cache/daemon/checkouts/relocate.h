/* Carries an input set from one checkout to another. */
#pragma once

#include "services/cache/action/input_set.h"
#include "services/cache/action/move.h"

/* The set that the same run would have had in the other checkout.
 * Returns -EXDEV, and the path to blame, if the run was not just in its own checkout and in places
 * that both share. */
int move_input_set(const struct move *move, const struct input_set *set, struct arena *arena,
                   struct input_set *ret, const char **ret_culprit);
