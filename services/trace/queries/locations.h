/* The frames of many addresses, as columns, with each name demangled once. */
#pragma once

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "libs/symbols/index.h"

/* Set the first two, and leave the rest zero. AUTO(locations) releases one. */
struct locations {
    bool keeps_mangled;
    bool counts_repeats; /* a string takes room in the answer each time that it is used */

    VECTOR(uint32_t) frame_counts;
    VECTOR(uint32_t) functions, files; /* offsets into `strings` */
    VECTOR(uint32_t) lines, columns;
    struct buffer strings; /* valid UTF-8 */
    struct id_map offsets; /* by where the index has the string */
};

/* Stops early once the answer would take 3 MiB. */
int locations_find(struct locations *found, const struct symbol_index *index,
                   const uint64_t *addresses, size_t count);
void locations_cleanup(struct locations *found);
