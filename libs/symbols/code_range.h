/* The addresses at which a binary has code. Private to this library.
 *
 * Linkers leave the debug info of functions that they dropped, at address 0 or past all others. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct code_range {
    uint64_t base;
    uint32_t size;
};

static inline bool code_range_holds(struct code_range code, uint64_t start, uint64_t end) {
    return start >= code.base && start < end && end - code.base <= code.size;
}
