#include "services/trace/run/sums.h"

#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "services/trace/run/draft.h"
#include "services/trace/run/tree.h"

void sums_cleanup(struct sums *sums) {
    id_map_cleanup(&sums->items);
    vector_cleanup(&sums->functions);
    for (size_t i = 0; i < COST_KIND_COUNT; i++)
        id_map_cleanup(&sums->costs[i]);
}

int64_t sums_item(struct draft *draft, struct span label) {
    uint32_t id = draft_string(draft, label);
    uint32_t index = id_map_find(&draft->sums.items, id);
    if (index != ID_NONE)
        return index;
    if ((index = (uint32_t)draft->run.items.count) == MAX_ITEMS)
        return error_set(draft->err, -EFBIG, "a run has %d items at most", MAX_ITEMS);
    int r = vector_add(&draft->run.items, .label = id)
                ?: vector_extend(&draft->sums.functions, draft->run.items.count * ROLE_COUNT)
                       ?: id_map_set(&draft->sums.items, id, index);
    return r < 0 ? (int64_t)r : index;
}

int64_t sums_function(struct draft *draft, uint32_t item, enum item_role role) {
    static const char *const suffixes[] = {"", " (loading)", " (hashing)", " (blocked)"};
    uint32_t *known = &draft->sums.functions.items[item * ROLE_COUNT + role];
    if (*known)
        return *known - 1;
    AUTO(buffer) struct buffer name = {0};
    buffer_printf(&name, "%s%s", run_text(&draft->run, draft->run.items.items[item].label),
                  suffixes[role]);
    int64_t function = name.failed ? -ENOMEM : draft_function_apart(draft, (const char *)name.data);
    if (function >= 0) {
        draft->run.functions.items[function].item = role == ROLE_HASHING ? ID_NONE : item + 1;
        *known = (uint32_t)function + 1;
    }
    return function;
}

int64_t sums_add_cost(struct draft *draft, struct cost cost) {
    struct id_map *map = &draft->sums.costs[cost.kind];
    uint64_t key = id_pair((uint32_t)cost.parent, (uint32_t)cost.name);
    uint32_t index = id_map_find(map, key);
    if (index != ID_NONE) {
        draft->run.costs.items[index].amount += cost.amount;
        draft->run.costs.items[index].count += cost.count;
        return index + 1;
    }
    if ((index = (uint32_t)draft->run.costs.count) >= MAX_COSTS && cost.kind != COST_THREAD_TIME) {
        draft->sums.dropped_cost_count++;
        return 0;
    }
    return vector_push(&draft->run.costs, cost) ?: id_map_set(map, key, index) ?: (int64_t)index + 1;
}

/* So that the queries of functions work on a table too. */
static int add_profile_of_items(struct draft *draft) {
    struct profile *profile = draft->run.profiles.items;
    for (uint32_t i = 0; i < draft->run.items.count; i++) {
        int64_t function = sums_function(draft, i, ROLE_WORKING);
        if (function < 0)
            return (int)function;
        const struct item *item = &draft->run.items.items[i];
        if (vector_add(&profile->totals, (uint64_t)function, item->count, item->self_ns,
                       .inclusive = item->time_ns) < 0 ||
            vector_add(&profile->nodes, 0, (uint64_t)function, 1, item->count,
                       .self = item->self_ns) < 0)
            return -ENOMEM;
    }
    tree_add_up(profile);
    return 0;
}

int sums_finish(struct draft *draft) {
    if (draft->sums.dropped_cost_count > 0)
        draft_warn(draft,
                   "headers, templates and functions that the summary has no room for: %" PRIu64,
                   draft->sums.dropped_cost_count);
    return draft->sums.has_only_items ? add_profile_of_items(draft) : 0;
}
