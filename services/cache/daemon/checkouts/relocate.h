/* Gives an input set the paths of another checkout. */
#pragma once

#include "services/cache/action/input_set.h"
#include "services/cache/action/relocation.h"

/* The set that the same run would have had in the other checkout, where it works in `directory`.
 * Returns -EXDEV, and the path to blame, if the run was not just in its own checkout and in places
 * that both share. */
int relocate_input_set(const struct relocation *relocation, const struct input_set *set,
                       const char *directory, struct arena *arena, struct input_set *ret,
                       const char **ret_culprit);
