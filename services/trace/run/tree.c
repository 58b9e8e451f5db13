#include "services/trace/run/tree.h"

#include "libs/base/cleanup.h"

void tree_index_cleanup(struct tree_index *index) {
    id_map_cleanup(&index->children);
    id_map_cleanup(&index->edges);
}

int tree_start(struct profile *profile) {
    return vector_extend(&profile->nodes, 1);
}

int64_t tree_add_child(struct profile *profile, struct tree_index *index, uint32_t parent,
                       uint32_t function, size_t max_nodes) {
    uint32_t node = (uint32_t)profile->nodes.count;
    if (node >= max_nodes)
        return -ENOBUFS;
    uint64_t depth = profile->nodes.items[parent].depth + 1;
    int r = vector_add(&profile->nodes, parent, function, .depth = depth)
                ?: id_map_set(&index->children, id_pair(parent, function), node);
    return r < 0 ? (int64_t)r : node;
}

int64_t tree_edge(struct profile *profile, struct tree_index *index, uint32_t caller,
                  uint32_t callee) {
    uint32_t *edge = id_map_at(&index->edges, id_pair(caller, callee));
    if (edge && *edge == ID_NONE && vector_add(&profile->edges, caller, .callee = callee) == 0)
        *edge = (uint32_t)profile->edges.count - 1;
    return edge && *edge != ID_NONE ? (int64_t)*edge : -ENOMEM;
}

void tree_add_up(struct profile *profile) {
    struct node *nodes = profile->nodes.items;
    for (size_t i = profile->nodes.count; i-- > 1;)
        nodes[nodes[i].parent].inclusive += nodes[i].inclusive += nodes[i].self;
}

struct ranked {
    uint64_t weight;
    uint32_t parent;
    uint32_t node;
};

static int compare_siblings(const void *left, const void *right) {
    const struct ranked *a = left;
    const struct ranked *b = right;
    return COMPARE(a->parent, b->parent) ?: COMPARE(b->weight, a->weight)
                                            ?: COMPARE(a->node, b->node);
}

int tree_walk(const struct profile *profile, node_visitor *enter, node_visitor *leave,
              void *context) {
    const struct node *nodes = profile->nodes.items;
    size_t count = profile->nodes.count - 1;
    AUTO(memory) struct ranked *order = calloc(count + 1, sizeof(*order));
    /* Where in that order each node's next child is. */
    AUTO(memory) uint32_t *next = calloc(count + 1, sizeof(*next));
    if (!order || !next)
        return -ENOMEM;
    for (uint32_t i = 1; i <= count; i++)
        order[i - 1] = (struct ranked){nodes[i].inclusive, (uint32_t)nodes[i].parent, i};
    qsort(order, count, sizeof(*order), compare_siblings);
    order[count].parent = ID_NONE;
    for (size_t i = count; i-- > 0;)
        next[order[i].parent] = (uint32_t)i;
    int r = 0;
    for (uint32_t at = 0; r >= 0 && (at > 0 || order[next[0]].parent == 0);) {
        if (order[next[at]].parent == at) {
            uint32_t child = order[next[at]++].node;
            at = (r = enter(context, child)) > 0 ? child : at;
        } else {
            r = leave ? leave(context, at) : 0;
            at = (uint32_t)nodes[at].parent;
        }
    }
    return r < 0 ? r : 0;
}
