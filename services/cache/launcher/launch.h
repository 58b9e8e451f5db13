/* One command's way through the cache: a hit, a miss, or a run that is not cached. */
#pragma once

#include <stdint.h>

/* `argv` starts with the tool. Returns the exit status, unless the launcher becomes the tool or
 * dies of the tool's signal. Whatever goes wrong with the cache, the tool just runs. */
int launch(char **argv, int64_t start_ns);
