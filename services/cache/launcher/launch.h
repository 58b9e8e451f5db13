/* One command's way through the cache: a hit, a miss, or a run that is not cached. */
#pragma once

#include <stdint.h>

/* `program` is the tool's name or path, and `argv` starts with the name that it is to get. Returns
 * the exit status, unless the launcher becomes the tool or dies of the tool's signal. Whatever goes
 * wrong with the cache, the tool just runs. */
int launch(const char *program, char **argv, int64_t start_ns);
