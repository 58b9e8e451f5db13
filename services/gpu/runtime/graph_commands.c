/* From a graph's steps to Vulkan's commands. */
#include <sys/param.h>

#include "services/gpu/runtime/buffer.h"
#include "services/gpu/runtime/graph.h"
#include "services/gpu/runtime/node.h"
#include "services/gpu/runtime/shader.h"

enum {
    /* Each is a submission to a queue, which a replay must get through without blocking. */
    MAX_LANE_CHANGES = 1024,
    MAX_CUTS = 512,
    /* A pass ends after so many bytes, so that the next lane can begin on them. */
    OVERLAPPING_PASS_BYTES = 4 << 20,
    /* Or else after these, since a kernel takes a long one for a hang. */
    LONGEST_PASS_BYTES = 1 << 30,
    MAX_REGIONS = 256,
};

struct recorder {
    struct kiln_gpu_graph *graph;
    const struct kiln_gpu_node *nodes;
    struct pass *pass;
    /* Copies of one level between the same two buffers are one command. */
    VkBuffer source;
    VkBuffer target;
    VkBufferCopy regions[MAX_REGIONS];
    uint32_t region_count;
    /* Where each pass ends among the steps. Few passes are cut short by their bytes. */
    uint32_t pass_ends[MAX_LANE_CHANGES + MAX_CUTS + 1];
};

static void flush_copies(struct recorder *recorder) {
    if (recorder->region_count)
        recorder->graph->gpu->vk.CmdCopyBuffer(recorder->pass->commands, recorder->source,
                                               recorder->target, recorder->region_count,
                                               recorder->regions);
    recorder->region_count = 0;
}

static void record_copy(struct recorder *recorder, const struct kiln_gpu_node *node) {
    VkBuffer source = node->source.buffer->placement.buffer;
    VkBuffer target = node->target.buffer->placement.buffer;
    if (source != recorder->source || target != recorder->target ||
        recorder->region_count == MAX_REGIONS)
        flush_copies(recorder);
    recorder->source = source;
    recorder->target = target;
    recorder->regions[recorder->region_count++] =
        (VkBufferCopy){node->source.offset, node->target.offset, node->source.size};
    recorder->pass->copied_bytes += node->source.size;
}

static int bind_buffers(struct recorder *recorder, const struct kiln_gpu_node *node) {
    struct kiln_gpu *gpu = recorder->graph->gpu;
    VkDescriptorSetAllocateInfo order = {
        VK_TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), .descriptorPool = recorder->graph->descriptors,
        .descriptorSetCount = 1, .pSetLayouts = &node->shader->set_layout};
    VkDescriptorSet set;
    int r = runtime_result(gpu, gpu->vk.AllocateDescriptorSets(gpu->vk.device, &order, &set),
                           "bind a shader's buffers");
    if (r < 0)
        return r;
    for (uint32_t i = 0; i < node->binding_count; i++) {
        struct kiln_gpu_view view = node->bindings[i];
        VkWriteDescriptorSet write = {
            VK_TYPE(WRITE_DESCRIPTOR_SET),
            .dstSet = set,
            .dstBinding = i,
            .descriptorCount = 1,
            .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
            .pBufferInfo =
                &(VkDescriptorBufferInfo){view.buffer->placement.buffer, view.offset, view.size},
        };
        gpu->vk.UpdateDescriptorSets(gpu->vk.device, 1, &write, 0, NULL);
    }
    gpu->vk.CmdBindDescriptorSets(recorder->pass->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                                  node->shader->layout, 0, 1, &set, 0, NULL);
    return 0;
}

static int record_compute(struct recorder *recorder, const struct kiln_gpu_node *node) {
    const struct vulkan *vk = &recorder->graph->gpu->vk;
    VkCommandBuffer commands = recorder->pass->commands;
    vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, node->shader->pipeline);
    int r = bind_buffers(recorder, node);
    if (r < 0)
        return r;
    /* All of them, so that a shader never finds those of another. */
    uint8_t constants[KILN_GPU_MAX_CONSTANT_BYTES] = {0};
    if (node->constant_bytes)
        memcpy(constants, node->constants, node->constant_bytes);
    vk->CmdPushConstants(commands, node->shader->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         sizeof(constants), constants);
    const uint32_t *counts = node->group_counts;
    vk->CmdDispatch(commands, counts[0] ?: 1, counts[1] ?: 1, counts[2] ?: 1);
    return 0;
}

static int record_node(struct recorder *recorder, const struct kiln_gpu_node *node) {
    if (node->kind == KILN_GPU_COMPUTE)
        return record_compute(recorder, node);
    if (node->kind == KILN_GPU_FILL)
        recorder->graph->gpu->vk.CmdFillBuffer(
            recorder->pass->commands, node->target.buffer->placement.buffer, node->target.offset,
            node->target.size, node->pattern);
    else
        record_copy(recorder, node);
    return 0;
}

static int plan_step(struct recorder *recorder, const struct step *step, struct pass_plan *plan,
                     buffer_list *shared) {
    const struct kiln_gpu_node *node = &recorder->nodes[step->node];
    if (node->kind == KILN_GPU_COMPUTE ||
        __builtin_add_overflow(plan->work_bytes, node->target.size, &plan->work_bytes))
        plan->work_bytes = UINT64_MAX;
    struct touch touches[MAX_NODE_TOUCHES];
    for (size_t i = node_touches(node, touches); i-- > 0;) {
        struct kiln_gpu_buffer *buffer = touches[i].buffer;
        plan->writes_for_host |= touches[i].writes && buffer->data;
        if (buffer->memory == KILN_GPU_MEMORY_SHARED && vector_push(shared, buffer) < 0)
            return fail_for_memory();
    }
    uint32_t *awaited = recorder->pass->awaited;
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++) {
        size_t index = COUNT_LEADING(i, recorder->graph->recording.pass_count,
                                     recorder->pass_ends[i] < step->awaited[lane]);
        if (step->awaited[lane])
            awaited[lane] = MAX(awaited[lane], (uint32_t)index + 1);
    }
    return 0;
}

static int record_pass(struct recorder *recorder, const struct step *steps, size_t count) {
    struct kiln_gpu *gpu = recorder->graph->gpu;
    struct recording *recording = &recorder->graph->recording;
    struct pass_plan plan = {.lane = steps->lane};
    AUTO(vector) buffer_list shared = {0};
    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++)
        r = plan_step(recorder, &steps[i], &plan, &shared);
    buffer_list_sort(&shared);
    plan.shared = shared.items;
    plan.shared_count = shared.count;
    r = r ?: pass_begin(gpu, recording, recorder->pass, &plan);
    for (size_t i = 0; i < count && r == 0; i++) {
        if (i > 0 && steps[i].level != steps[i - 1].level) {
            flush_copies(recorder);
            pass_add_barrier(gpu, recorder->pass);
        }
        r = record_node(recorder, &recorder->nodes[steps[i].node]);
    }
    flush_copies(recorder);
    return r ?: pass_end(gpu, recording, recorder->pass, &plan);
}

static int create_descriptors(struct kiln_gpu_graph *graph) {
    struct kiln_gpu *gpu = graph->gpu;
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    VECTOR_EACH (shader, &graph->shaders)
        size.descriptorCount += (*shader)->interface.binding_count;
    VkDescriptorPoolCreateInfo info = {VK_TYPE(DESCRIPTOR_POOL_CREATE_INFO),
                                       .maxSets = (uint32_t)graph->shaders.count,
                                       .poolSizeCount = 1, .pPoolSizes = &size};
    return runtime_result(
        gpu, gpu->vk.CreateDescriptorPool(gpu->vk.device, &info, NULL, &graph->descriptors),
        "create descriptors");
}

static uint64_t choose_pass_bytes(const struct recorder *recorder, const struct step *steps,
                                  size_t count) {
    const struct kiln_gpu_queue *queues = recorder->graph->gpu->adapter.info.lanes;
    bool can_overlap = false;
    uint64_t share = 0;
    for (const struct step *step = steps; step < steps + count; step++) {
        can_overlap |= memcmp(&queues[step->lane], &queues[steps->lane], sizeof(*queues)) != 0;
        share += node_bytes(&recorder->nodes[step->node]) / MAX_CUTS + 1;
    }
    return MAX(share, can_overlap ? OVERLAPPING_PASS_BYTES : LONGEST_PASS_BYTES);
}

/* Returns the number of passes. */
static int cut_passes(struct recorder *recorder, const struct step *steps, size_t count) {
    uint64_t pass_bytes = choose_pass_bytes(recorder, steps, count);
    int pass_count = 0;
    int change_count = 0;
    uint64_t bytes = 0;
    for (const struct step *step = steps, *end = steps + count; step < end; step++) {
        bool is_last =
            step + 1 == end || step[1].stage != step->stage || step[1].lane != step->lane;
        if (is_last && ++change_count > MAX_LANE_CHANGES)
            return fail(-EFBIG, "the graph changes lanes more than %d times: split it",
                        MAX_LANE_CHANGES);
        bytes += node_bytes(&recorder->nodes[step->node]);
        if (is_last || bytes >= pass_bytes) {
            recorder->pass_ends[pass_count++] = (uint32_t)(step - steps) + 1;
            bytes = 0;
        }
    }
    return pass_count;
}

int graph_record(struct kiln_gpu_graph *graph, const struct kiln_gpu_node *nodes,
                 const struct step *steps, size_t count) {
    AUTO(memory) struct recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder)
        return fail_for_memory();
    recorder->graph = graph;
    recorder->nodes = nodes;
    int pass_count = cut_passes(recorder, steps, count);
    int r = pass_count < 0 ? pass_count : recording_init(&graph->recording, (uint32_t)pass_count);
    if (r == 0 && graph->shaders.count)
        r = create_descriptors(graph);
    for (int i = 0; i < pass_count && r == 0; i++) {
        uint32_t start = i ? recorder->pass_ends[i - 1] : 0;
        recorder->pass = &graph->recording.passes[i];
        r = record_pass(recorder, steps + start, recorder->pass_ends[i] - start);
    }
    return r;
}
