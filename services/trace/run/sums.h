/* What a compiler's profile adds to a draft beside its events: the items and costs of run.h. */
#pragma once

#include "services/trace/run/run.h"

struct draft;

enum {
    MAX_ITEMS = 1 << 20,
    MAX_COSTS = 1 << 22,
};

/* What an item is doing in one of its events. */
enum item_role {
    ROLE_WORKING,
    ROLE_LOADING,
    ROLE_HASHING,
    ROLE_BLOCKED,
    ROLE_COUNT,
};

struct sums {
    bool has_only_items; /* and no events, as in a printed table */

    /* Private. */
    struct id_map items;                  /* by label */
    VECTOR(uint32_t) functions;           /* by item and role: the index plus 1, or 0 */
    struct id_map costs[COST_KIND_COUNT]; /* by parent and name */
    uint64_t dropped_cost_count;
};
void sums_cleanup(struct sums *sums);

/* These give an index, as draft.h says, and add the row if it is new. */
int64_t sums_item(struct draft *draft, struct span label);
int64_t sums_function(struct draft *draft, uint32_t item, enum item_role role);

/* Adds to the cost of that kind, name and parent. Returns its index plus 1, or 0 if the run has no
 * room for another. */
int64_t sums_add_cost(struct draft *draft, struct cost cost);

/* After the events have been analyzed. */
int sums_finish(struct draft *draft);
