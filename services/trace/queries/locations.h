/* The frames of many addresses, as a LocationTable has them. */
#pragma once

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "libs/symbols/index.h"
#include "libs/symbols/name_cache.h"

/* Set the first three, and leave the rest zero. AUTO(locations) releases one. */
struct locations {
    const struct symbol_index *index;
    struct name_cache *names; /* NULL leaves them mangled */
    bool counts_repeats;      /* a string takes room in the answer each time that it is used */

    VECTOR(uint32_t) frame_counts;
    VECTOR(struct location_frame {
        uint32_t function; /* these two are indexes of `strings` */
        uint32_t file;
        uint32_t line;
        uint32_t column;
    })
    frames;
    VECTOR(char *) strings; /* they last as long as this and the index do */

    /* Private. */
    size_t answer_bytes;
    struct id_map indexes; /* by where the index has the string */
    struct arena texts;
};

/* Stops early once the answer would take 3 MiB. */
int locations_find(struct locations *found, const uint64_t *addresses, size_t count);
void locations_cleanup(struct locations *found);
