#pragma once

#include "services/gpu/runtime/order.h"
#include "services/gpu/runtime/runtime.h"

typedef VECTOR(struct kiln_gpu_buffer *) buffer_list;

struct kiln_gpu_graph {
    struct kiln_gpu *gpu;
    uint32_t reference_count;
    /* The slots limit how many replays are in flight. They share the command buffers: a graph
     * conflicts with itself, so only one replay of it is on the device at a time. */
    uint32_t slot_count;
    /* The scheduler's, under its lock. */
    uint32_t taken_slot_count;
    uint64_t comparison;
    bool conflicts;

    VECTOR(struct touch) touches;
    struct footprint footprint;
    buffer_list buffers;
    VECTOR(struct kiln_gpu_shader *) shaders;
    VkDescriptorPool descriptors;
    struct recording recording;
};

/* Records the steps into passes. */
int graph_record(struct kiln_gpu_graph *graph, const struct kiln_gpu_node *nodes,
                 const struct step *steps, size_t count);

/* Leaves each once. */
void buffer_list_sort(buffer_list *list);
