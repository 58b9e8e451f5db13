/* How much time some stretches cover together. */
#pragma once

#include <stdint.h>

#include "libs/base/vector.h"

typedef VECTOR(struct stretch {
    uint64_t start_ns;
    uint64_t end_ns;
}) stretch_vector;

/* Sorts them. */
uint64_t stretches_cover_ns(stretch_vector *stretches);
