/* The numbers that steer libkiln_heap.so, and the variables that carry them to each process of a
 * profile. A new one is a field here and a row in sampling.c. Nothing here allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HEAP_LIMIT_VARIABLE "KILN_HEAP_MAX_ALLOCATION"

/* Each is 0 for the default. */
struct heap_sampling {
    uint64_t sample_bytes;
    uint64_t max_allocation_bytes;
    uint64_t max_ledger_bytes;
    uint64_t seed;
};

enum {
    HEAP_SAMPLING_VARIABLE_COUNT = sizeof(struct heap_sampling) / sizeof(uint64_t),
    HEAP_SAMPLING_ENTRY_BYTES = 64,
};

/* Writes NAME=VALUE for one of the variables. For a number that is 0 it writes an empty text, and
 * returns false. */
bool heap_sampling_format(const struct heap_sampling *sampling, size_t index,
                          char ret[HEAP_SAMPLING_ENTRY_BYTES]);

/* Reads the variables by getenv. One that should be a size and is not is reported, and left 0. */
struct heap_sampling heap_sampling_from_environment(void (*report)(const char *name,
                                                                   const char *text));
