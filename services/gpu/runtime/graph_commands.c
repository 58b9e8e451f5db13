/* From a graph's steps to Vulkan's commands. */
#include <sys/param.h>

#include "services/gpu/runtime/buffer.h"
#include "services/gpu/runtime/graph.h"
#include "services/gpu/runtime/node.h"
#include "services/gpu/runtime/shader.h"

enum {
    /* Each is a submission to a queue, which a replay must get through without blocking. */
    MAX_PASSES = 1024,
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
    /* For each stage and lane, one more than the index of its pass. */
    uint32_t pass_numbers[MAX_PASSES][KILN_GPU_LANE_COUNT];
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
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++)
        if (step->awaited[lane])
            awaited[lane] =
                MAX(awaited[lane], recorder->pass_numbers[step->awaited[lane] - 1][lane]);
    return 0;
}

static int record_pass(struct recorder *recorder, const struct step *steps, size_t count) {
    struct kiln_gpu *gpu = recorder->graph->gpu;
    struct recording *recording = &recorder->graph->recording;
    recorder->pass_numbers[steps->stage][steps->lane] =
        (uint32_t)(recorder->pass - recording->passes) + 1;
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

/* How many of the steps belong to the pass of the first. */
static size_t pass_length(const struct step *steps, size_t count) {
    return COUNT_LEADING(i, count, steps[i].stage == steps->stage && steps[i].lane == steps->lane);
}

int graph_record(struct kiln_gpu_graph *graph, const struct kiln_gpu_node *nodes,
                 const struct step *steps, size_t count) {
    uint32_t pass_count = 0;
    for (size_t i = 0; i < count; i += pass_length(steps + i, count - i))
        pass_count++;
    if (pass_count > MAX_PASSES)
        return fail(-EFBIG, "the graph changes lanes more than %d times: split it", MAX_PASSES);
    AUTO(memory) struct recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder)
        return fail_for_memory();
    int r = recording_init(&graph->recording, pass_count);
    if (r == 0 && graph->shaders.count)
        r = create_descriptors(graph);
    recorder->graph = graph;
    recorder->nodes = nodes;
    recorder->pass = graph->recording.passes;
    for (size_t i = 0, length; i < count && r == 0; i += length, recorder->pass++)
        r = record_pass(recorder, steps + i, length = pass_length(steps + i, count - i));
    return r;
}
