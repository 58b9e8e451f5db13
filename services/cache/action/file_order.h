/* The order of the mtimes of files that a step may have compared, as make does.
 *
 * Such a file is an input with INPUT_ORDER_COUNTS, and its `status` holds the mtime that the run
 * saw. The times may all be other ones now, as long as their order is the same.
 *
 * Equal times must stay equal. Which files of a new checkout fall into one tick of the clock is
 * chance, but make remakes a target that is one tick the older, and it is not known which files
 * are its targets. */
#pragma once

#include "services/cache/action/input_set.h"

struct checksum file_order_status(int64_t mtime_ns);

/* The path of a file that is out of order now, or has a time in the future; or NULL. */
const char *file_order_difference(const struct input_set *set);
