/* A loop whose turns mostly wait, as for a network. */
#pragma once

#include <stddef.h>

#include "libs/base/error.h"

typedef int parallel_turn(void *context, size_t index, struct error *err);

/* Calls `turn` for each index below `count`, on the calling thread and up to `thread_count` - 1
 * more. After a failure no further turn starts, and that failure is the result. */
int parallel_for(size_t count, unsigned thread_count, parallel_turn *turn, void *context,
                 struct error *err);
