/* A profile's call tree: building it, and going through it. */
#pragma once

#include "services/trace/run/run.h"

/* Zero is an empty one, once its profile's `nodes` is. AUTO(tree_index) releases one. */
struct tree_index {
    struct id_map children;
    struct id_map edges;
};
void tree_index_cleanup(struct tree_index *index);

/* Adds the root. These three return -ENOMEM when out of memory. */
int tree_start(struct profile *profile);

/* The node for a call from `parent`, which is added if it is new. Returns -ENOBUFS if it is, and
 * the tree has `max_nodes`. */
int64_t tree_add_child(struct profile *profile, struct tree_index *index, uint32_t parent,
                       uint32_t function, size_t max_nodes);
static inline int64_t tree_child(struct profile *profile, struct tree_index *index, uint32_t parent,
                                 uint32_t function, size_t max_nodes) {
    uint32_t node = id_map_find(&index->children, id_pair(parent, function));
    return node != ID_NONE ? node : tree_add_child(profile, index, parent, function, max_nodes);
}

/* The place of an edge among the profile's, which is added if it is new. */
int64_t tree_edge(struct profile *profile, struct tree_index *index, uint32_t caller,
                  uint32_t callee);

/* Sets each node's inclusive weight from the self weights. */
void tree_add_up(struct profile *profile);

/* Calls `enter` for each node but the root, before its children, the heaviest of which comes first.
 * If that returns more than 0, they are visited, and then `leave`, which may be NULL. A negative
 * result ends the walk. */
typedef int node_visitor(void *context, uint32_t node);
int tree_walk(const struct profile *profile, node_visitor *enter, node_visitor *leave,
              void *context);
