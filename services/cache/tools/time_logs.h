/* Files in which a build tool keeps the mtimes of its outputs.
 *
 * A hit gives a step's outputs new times. ninja would find that they are not the ones in its logs,
 * and build everything again. So the logs get the new times too, as they would from a bare run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool time_log_is_named(const char *path);

/* Gives a time's replacement, which may be the same. */
typedef int64_t time_map(const void *context, int64_t time_ns);

/* Replaces the times in the bytes of such a file. What it does not understand stays as it is. */
void time_log_rewrite(char *bytes, size_t size, time_map *map, const void *context);
