/* The rules for one node of a graph. */
#pragma once

#include "services/gpu/runtime/footprint.h"

enum {
    MAX_NODE_TOUCHES = KILN_GPU_MAX_BINDINGS,
};

int node_check(const struct kiln_gpu *gpu, const struct kiln_gpu_node *node, size_t node_count);

/* The rest are for one that has passed. */
enum kiln_gpu_lane node_lane(const struct kiln_gpu_node *node);
/* How much it moves, or binds. */
uint64_t node_bytes(const struct kiln_gpu_node *node);
/* Returns their number. */
size_t node_touches(const struct kiln_gpu_node *node, struct touch ret[MAX_NODE_TOUCHES]);
