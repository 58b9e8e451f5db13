/* Pairs the functions of two runs. */
#pragma once

#include "services/trace/queries/view.h"

struct change {
    /* The later run's, if it has the function. */
    const struct run *run;
    const struct function *function;
    struct change_side {
        uint64_t calls;
        uint64_t self_ns;
        uint64_t inclusive_ns;
    } sides[2]; /* the base's first */
};
typedef VECTOR(struct change) change_vector;

/* Functions of one symbol and file are added up. Of those that share a symbol, the ones whose files
 * end most alike are paired. Gives the greatest change in self time first. */
int diff_views(const struct view views[2], change_vector *ret);
