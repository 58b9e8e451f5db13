/* The variables of an input set against a query's environment (protocol.h). */
#pragma once

#include "libs/base/mask.h"
#include "services/cache/daemon/checkouts/relocate.h"

/* NULL if it is unset. */
const char *environment_value(struct span environment, const char *name);

/* The mask of its secrets, which points into `storage`. That has failed when out of memory. */
struct mask environment_mask(struct span environment, struct buffer *storage);

/* Fills in the values. A run that may have read any variable gets all of them. */
int environment_fill_values(struct span environment, struct arena *arena, struct input_set *set);

/* For a set that has been moved: takes on the values that differ only by the roots, and marks them.
 * Whether the run could tell is for path_leaks.h to find out. */
void environment_move(struct span environment, const struct move *move, struct input_set *set);

/* The name of a variable that differs, up to an equals sign or its end; or NULL. */
const char *environment_difference(struct span environment, const struct input_set *set);
