/* Puts trace events, which come in any order, into the order of a stack. */
#pragma once

#include "services/trace/run/draft.h"

enum phase {
    PHASE_BEGIN,
    PHASE_END,
    PHASE_COMPLETE,
};

struct slice {
    uint64_t start_ns;
    uint64_t end_ns;   /* of a complete one */
    uint32_t function; /* for an end, ID_NONE is the innermost */
    uint32_t thread;
    uint32_t order;
    enum phase phase;
};

/* Adds their events to the draft, and leaves them in any order. Counts the complete ones that had
 * to be shortened or lengthened, since they overlap others without nesting. */
int nesting_add_events(struct draft *draft, struct slice *slices, size_t count,
                       uint64_t *adjusted_count);
