#include "services/trace/run/sample_totals.h"

#include "libs/base/cleanup.h"

struct adder {
    struct profile *profile;
    struct tree_index *index;
    VECTOR(uint64_t) samples_below;
    /* How often each is on the stack. */
    VECTOR(uint32_t) open_functions;
    VECTOR(uint32_t) open_edges;
};

static void adder_cleanup(struct adder *adder) {
    vector_cleanup(&adder->samples_below);
    vector_cleanup(&adder->open_functions);
    vector_cleanup(&adder->open_edges);
}

static int64_t edge_into(struct adder *adder, const struct node *node) {
    const struct node *parent = &adder->profile->nodes.items[node->parent];
    return tree_edge(adder->profile, adder->index, (uint32_t)parent->function,
                     (uint32_t)node->function);
}

static int enter(void *context, uint32_t index) {
    struct adder *adder = context;
    struct profile *profile = adder->profile;
    const struct node *node = &profile->nodes.items[index];
    uint64_t samples = adder->samples_below.items[index];
    if (samples == 0)
        return 0;
    struct totals *totals = &profile->totals.items[node->function];
    totals->function = node->function;
    totals->self += node->self;
    totals->self_samples += node->count;
    if (adder->open_functions.items[node->function]++ == 0) {
        totals->inclusive += node->inclusive;
        totals->inclusive_samples += samples;
    }
    if (node->parent == 0)
        return 1;
    int64_t edge = edge_into(adder, node);
    if (edge < 0 || vector_extend(&adder->open_edges, profile->edges.count) < 0)
        return -ENOMEM;
    if (adder->open_edges.items[edge]++ == 0) {
        profile->edges.items[edge].count += samples;
        profile->edges.items[edge].inclusive += node->inclusive;
    }
    return 1;
}

static int leave(void *context, uint32_t index) {
    struct adder *adder = context;
    const struct node *node = &adder->profile->nodes.items[index];
    adder->open_functions.items[node->function]--;
    int64_t edge = node->parent ? edge_into(adder, node) : 0;
    if (node->parent && edge >= 0)
        adder->open_edges.items[edge]--;
    return edge < 0 ? -ENOMEM : 0;
}

int sample_totals_add_up(struct profile *profile, struct tree_index *index, size_t function_count) {
    AUTO(adder) struct adder adder = {profile, .index = index};
    if (vector_extend(&adder.samples_below, profile->nodes.count) < 0 ||
        vector_extend(&adder.open_functions, function_count) < 0 ||
        vector_extend(&profile->totals, function_count) < 0)
        return -ENOMEM;
    tree_add_up(profile);
    uint64_t *below = adder.samples_below.items;
    for (size_t i = adder.samples_below.count; i-- > 1;)
        below[profile->nodes.items[i].parent] += below[i] += profile->nodes.items[i].count;
    int r = tree_walk(profile, enter, leave, &adder);
    size_t kept = 0;
    VECTOR_EACH (totals, &profile->totals)
        if (totals->inclusive_samples > 0)
            profile->totals.items[kept++] = *totals;
    profile->totals.count = kept;
    return r;
}
