/* A run's items, each with the wall time that it covers. */
#pragma once

#include "libs/base/quota.h"
#include "services/trace/queries/view.h"

/* Zero is an empty one. AUTO(summary) releases one. */
struct summary {
    uint64_t total_ns;
    /* The run's own items, and one for each function that has none. The most self time first. */
    VECTOR(struct summary_row {
        struct item item;
        uint64_t wall_ns;
        bool is_item; /* of the run's own */
    })
    rows;
};
void summary_cleanup(struct summary *summary);

/* Goes through all of the run's events. */
int summary_make(const struct view *view, struct quota *quota, struct summary *ret,
                 struct error *err);
