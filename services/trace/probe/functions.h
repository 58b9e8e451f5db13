/* Chooses the functions to probe, from a binary's symbols. */
#pragma once

#include "libs/base/flags.h"
#include "libs/base/vector.h"
#include "services/trace/probe/binary.h"

struct extent {
    uint64_t address;
    uint64_t size;
};

struct function {
    struct extent body; /* its size is 0 if no symbol gives one */
    struct extent cold; /* what the compiler moved away as unlikely to run, if anything */
};

static inline bool extent_contains(struct extent extent, uint64_t address) {
    return address - extent.address < extent.size;
}

static inline bool function_contains(const struct function *function, uint64_t address) {
    return extent_contains(function->body, address) || extent_contains(function->cold, address);
}

typedef VECTOR(struct function) function_list;

/* Appends those that any of their names lets match a glob, or all if there are no globs, once each
 * and by address. It is an error if a glob matches none. */
int functions_find(const struct binary *binary, const struct flag_list *globs, function_list *ret,
                   struct error *err);
