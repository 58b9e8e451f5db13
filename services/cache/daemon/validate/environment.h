/* The variables of an input set against a query's environment (protocol.h). */
#pragma once

#include "libs/base/mask.h"
#include "services/cache/action/input_set.h"
#include "services/cache/tools/tool.h"

/* Whether `entry` is NAME=VALUE for that name. */
bool environment_entry_is_named(const char *entry, const char *name);

/* NULL if it is unset. */
const char *environment_value(struct span environment, const char *name);

/* The mask of its secrets, which points into `storage`. That has failed when out of memory. */
struct mask environment_mask(struct span environment, struct buffer *storage);

/* Fills in the values. A run that may have read any variable gets all of them. */
int environment_fill_values(struct span environment, struct arena *arena, struct input_set *set);

/* The name of a variable that differs, up to an equals sign or its end; or NULL. */
const char *environment_difference(struct span environment, const struct input_set *set);

/* Makes those variables count that a toolchain otherwise reads to no effect, if the run's stdout,
 * its stderr or a report in text shows them. Call it before the values are filled in. */
int environment_add_printed(struct span environment, const struct finished_run *run,
                            struct arena *arena, struct input_set *set);
