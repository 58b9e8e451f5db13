/* What a recorded process had mapped. */
#pragma once

#include <stdint.h>

#include "libs/base/vector.h"

struct region {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint32_t module;
};

/* In the order of their addresses. */
typedef VECTOR(struct region) address_space;

/* It takes the place of what it overlaps. */
int address_space_map(address_space *space, struct region region);
int address_space_copy(address_space *to, const address_space *from);
/* NULL if nothing is there. */
const struct region *address_space_find(const address_space *space, uint64_t address);
