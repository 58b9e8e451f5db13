#include "services/gpu/runtime/graph.h"

#include "services/gpu/runtime/node.h"
#include "services/gpu/runtime/shader.h"

enum {
    DEFAULT_SLOT_COUNT = 4,
};

static int compare_buffers(const void *a, const void *b) {
    return COMPARE((uintptr_t)(*(struct kiln_gpu_buffer *const *)a),
                   (uintptr_t)(*(struct kiln_gpu_buffer *const *)b));
}

void buffer_list_sort(buffer_list *list) {
    vector_sort(list, compare_buffers);
    size_t kept = 0;
    VECTOR_EACH (buffer, list)
        if (kept == 0 || *buffer != list->items[kept - 1])
            list->items[kept++] = *buffer;
    list->count = kept;
}

/* Checks the nodes, and notes what they touch. */
static int survey(struct kiln_gpu_graph *graph, const struct kiln_gpu_node *nodes, size_t count,
                  struct order_node *ret) {
    for (size_t i = 0; i < count; i++) {
        const struct kiln_gpu_node *node = &nodes[i];
        int r = node_check(graph->gpu, node, count);
        if (r < 0)
            return fail_within(r, "node %zu", i);
        if (!vector_reserve(&graph->touches, MAX_NODE_TOUCHES) ||
            !vector_reserve(&graph->shaders, 1))
            return fail_for_memory();
        ret[i] = (struct order_node){
            node_lane(node), NULL, node_touches(node, graph->touches.items + graph->touches.count),
            node->after, node->after_count};
        graph->touches.count += ret[i].touch_count;
        if (node->kind == KILN_GPU_COMPUTE)
            graph->shaders.items[graph->shaders.count++] = kiln_gpu_shader_retain(node->shader);
    }
    for (size_t i = 0; i < count; i++)
        ret[i].touches = i ? ret[i - 1].touches + ret[i - 1].touch_count : graph->touches.items;
    return 0;
}

static int hold_buffers(struct kiln_gpu_graph *graph) {
    if (!vector_reserve(&graph->buffers, graph->touches.count))
        return fail_for_memory();
    VECTOR_EACH (touch, &graph->touches)
        graph->buffers.items[graph->buffers.count++] = touch->buffer;
    buffer_list_sort(&graph->buffers);
    VECTOR_EACH (buffer, &graph->buffers)
        kiln_gpu_buffer_retain(*buffer);
    return 0;
}

static int build(struct kiln_gpu_graph *graph, const struct kiln_gpu_node *nodes, size_t count) {
    AUTO(memory) struct order_node *surveyed = calloc(count, sizeof(*surveyed));
    AUTO(memory) struct step *steps = calloc(count, sizeof(*steps));
    if (!surveyed || !steps)
        return fail_for_memory();
    int r = survey(graph, nodes, count, surveyed) ?: order_steps(surveyed, count, steps);
    if (r < 0)
        return r;
    graph->footprint = footprint_of(graph->touches.items, graph->touches.count);
    return hold_buffers(graph) ?: graph_record(graph, nodes, steps, count);
}

int kiln_gpu_graph_prepare(struct kiln_gpu *gpu, const struct kiln_gpu_node *nodes, size_t count,
                           const struct kiln_gpu_graph_options *options,
                           struct kiln_gpu_graph **ret) {
    static const struct kiln_gpu_graph_options defaults;
    options = options ?: &defaults;
    int r = runtime_check(gpu) ?: check_reserved(options);
    if (r < 0)
        return r;
    if (count == 0)
        return fail(-EINVAL, "a graph has at least one node");
    if (count > KILN_GPU_MAX_NODES || options->slot_count > KILN_GPU_MAX_SLOTS)
        return fail(-EFBIG, "a graph has %d nodes and %d slots at most", KILN_GPU_MAX_NODES,
                    KILN_GPU_MAX_SLOTS);
    AUTO(kiln_gpu_graph) struct kiln_gpu_graph *graph = malloc(sizeof(*graph));
    if (!graph)
        return fail_for_memory();
    *graph =
        (struct kiln_gpu_graph){kiln_gpu_retain(gpu), 1, options->slot_count ?: DEFAULT_SLOT_COUNT,
                                .recording.label = trace_label_of(
                                    options->label && *options->label ? options->label : "graph")};
    r = build(graph, nodes, count);
    if (r < 0)
        return r;
    counter_add(&gpu->books->stats.native_graphs_prepared, 1);
    *ret = MOVE(graph);
    return 0;
}

struct kiln_gpu_graph *kiln_gpu_graph_retain(struct kiln_gpu_graph *graph) {
    reference_take(&graph->reference_count);
    return graph;
}

void kiln_gpu_graph_release(struct kiln_gpu_graph *graph) {
    if (!graph || reference_drop(&graph->reference_count) > 0)
        return;
    struct kiln_gpu *gpu = graph->gpu;
    recording_cleanup(gpu, &graph->recording);
    gpu->vk.DestroyDescriptorPool(gpu->vk.device, graph->descriptors, NULL);
    VECTOR_EACH (buffer, &graph->buffers)
        kiln_gpu_buffer_release(*buffer);
    VECTOR_EACH (shader, &graph->shaders)
        kiln_gpu_shader_release(*shader);
    vector_cleanup(&graph->touches);
    vector_cleanup(&graph->buffers);
    vector_cleanup(&graph->shaders);
    free(graph);
    kiln_gpu_release(gpu);
}
