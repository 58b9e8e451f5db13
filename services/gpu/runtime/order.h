/* The order of a graph's nodes, from the bytes that they touch.
 *
 * A node's stage is one more than that of any node of another lane that it follows. The nodes of
 * one stage and lane can share a command buffer, in which a barrier parts each level from the next.
 * So nodes that do not conflict need no barrier and no semaphore. */
#pragma once

#include "services/gpu/runtime/footprint.h"

struct order_node {
    enum kiln_gpu_lane lane;
    const struct touch *touches;
    size_t touch_count;
    const uint32_t *after; /* indexes that are in range */
    size_t after_count;
};

struct step {
    uint32_t node;
    uint32_t stage;
    enum kiln_gpu_lane lane;
    uint32_t level;
    /* For each other lane, one more than the index of the last step that it follows there; else 0.
     */
    uint32_t awaited[KILN_GPU_LANE_COUNT];
};

/* Fills in `count` steps, sorted by stage, lane, level and node. Returns -EINVAL for a cycle, and
 * -EFBIG for millions of overlaps. */
int order_steps(const struct order_node *nodes, size_t count, struct step *ret);
