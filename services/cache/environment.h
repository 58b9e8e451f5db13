/* The variables of an input set against a query's environment (protocol.h). */
#pragma once

#include "services/cache/common/input_set.h"

/* Fills in the values. A run that may have read any variable gets all of them. */
int environment_seal(struct span environment, struct arena *arena, struct input_set *set);

/* The name of a variable that differs, up to an equals sign or its end; or NULL. */
const char *environment_difference(struct span environment, const struct input_set *set);
