#include "services/gpu/runtime/recording.h"

#include <sys/param.h>

#include "services/gpu/runtime/buffer.h"

#define ANY_ACCESS (VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT)

enum {
    /* For less, two timestamps would take longer than the work. */
    MIN_TIMED_BYTES = 1 << 20,
};

int recording_init(struct recording *recording, uint32_t pass_count) {
    recording->passes = calloc(pass_count, sizeof(*recording->passes));
    recording->pass_count = pass_count;
    return recording->passes ? 0 : fail_for_memory();
}

void recording_cleanup(struct kiln_gpu *gpu, struct recording *recording) {
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++)
        gpu->vk.DestroyCommandPool(gpu->vk.device, recording->pools[lane], NULL);
    gpu->vk.DestroyQueryPool(gpu->vk.device, recording->queries, NULL);
    free(recording->passes);
    *recording = (struct recording){0};
}

static int allocate_commands(struct kiln_gpu *gpu, struct recording *recording, struct pass *pass) {
    VkResult result = VK_SUCCESS;
    VkCommandPool *pool = &recording->pools[pass->lane];
    if (!*pool) {
        VkCommandPoolCreateInfo info = {VK_TYPE(COMMAND_POOL_CREATE_INFO),
                                        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                        .queueFamilyIndex =
                                            gpu->adapter.info.lanes[pass->lane].family};
        VkCommandPool created;
        result = gpu->vk.CreateCommandPool(gpu->vk.device, &info, NULL, &created);
        *pool = result == VK_SUCCESS ? created : NULL;
    }
    VkCommandBufferAllocateInfo info = {VK_TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = *pool,
                                        .commandBufferCount = 1};
    return runtime_result(
        gpu, result ?: gpu->vk.AllocateCommandBuffers(gpu->vk.device, &info, &pass->commands),
        "allocate a command buffer");
}

static int create_queries(struct kiln_gpu *gpu, struct recording *recording) {
    VkQueryPoolCreateInfo info = {VK_TYPE(QUERY_POOL_CREATE_INFO),
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = 2 * recording->pass_count};
    VkQueryPool queries;
    int r = runtime_result(gpu, gpu->vk.CreateQueryPool(gpu->vk.device, &info, NULL, &queries),
                           "create timestamps");
    if (r == 0)
        recording->queries = queries;
    recording_reset(gpu, recording);
    return r;
}

static uint32_t first_query(const struct recording *recording, const struct pass *pass) {
    return 2 * (uint32_t)(pass - recording->passes);
}

static void add_barrier(struct kiln_gpu *gpu, const struct pass *pass, VkPipelineStageFlags stage,
                        VkAccessFlags access) {
    VkMemoryBarrier barrier = {VK_TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                               .dstAccessMask = access};
    gpu->vk.CmdPipelineBarrier(pass->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, stage, 0, 1,
                               &barrier, 0, NULL, 0, NULL);
}

void pass_add_barrier(struct kiln_gpu *gpu, const struct pass *pass) {
    add_barrier(gpu, pass, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, ANY_ACCESS);
}

/* Outside a pass, a shared buffer belongs to the external queue family. */
static void hand_over(struct kiln_gpu *gpu, const struct pass *pass, const struct pass_plan *plan,
                      bool is_release) {
    uint32_t own = gpu->adapter.family_count > 1 ? VK_QUEUE_FAMILY_IGNORED
                                                 : gpu->adapter.info.lanes[pass->lane].family;
    for (size_t i = 0; i < plan->shared_count; i++) {
        VkBufferMemoryBarrier barrier = {
            VK_TYPE(BUFFER_MEMORY_BARRIER),
            .srcAccessMask = is_release ? VK_ACCESS_MEMORY_WRITE_BIT : 0,
            .dstAccessMask = is_release ? 0 : ANY_ACCESS,
            .srcQueueFamilyIndex = is_release ? own : VK_QUEUE_FAMILY_EXTERNAL,
            .dstQueueFamilyIndex = is_release ? VK_QUEUE_FAMILY_EXTERNAL : own,
            .buffer = plan->shared[i]->placement.buffer,
            .size = VK_WHOLE_SIZE,
        };
        gpu->vk.CmdPipelineBarrier(pass->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                   VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 1, &barrier, 0,
                                   NULL);
    }
}

int pass_begin(struct kiln_gpu *gpu, struct recording *recording, struct pass *pass,
               const struct pass_plan *plan) {
    pass->lane = plan->lane;
    pass->is_timed = plan->work_bytes >= MIN_TIMED_BYTES && gpu->adapter.is_timed[pass->lane];
    int r = pass->commands ? 0
                           : scheduler_open_stream(gpu, pass->lane)
                                 ?: allocate_commands(gpu, recording, pass);
    if (r == 0 && pass->is_timed && !recording->queries)
        r = create_queries(gpu, recording);
    VkCommandBufferBeginInfo info = {VK_TYPE(COMMAND_BUFFER_BEGIN_INFO)};
    if (r < 0 || (r = runtime_result(gpu, gpu->vk.BeginCommandBuffer(pass->commands, &info),
                                     "record commands")) < 0)
        return r;
    pass_add_barrier(gpu, pass);
    hand_over(gpu, pass, plan, false);
    if (pass->is_timed)
        gpu->vk.CmdWriteTimestamp(pass->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                  recording->queries, first_query(recording, pass));
    return 0;
}

int pass_end(struct kiln_gpu *gpu, struct recording *recording, struct pass *pass,
             const struct pass_plan *plan) {
    if (pass->is_timed)
        gpu->vk.CmdWriteTimestamp(pass->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                  recording->queries, first_query(recording, pass) + 1);
    if (plan->writes_for_host)
        add_barrier(gpu, pass, VK_PIPELINE_STAGE_HOST_BIT,
                    VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
    hand_over(gpu, pass, plan, true);
    return runtime_result(gpu, gpu->vk.EndCommandBuffer(pass->commands), "record commands");
}

/* Narrows a pass's times, which span all that the host saw, to the device's own. The offset between
 * the two clocks moves only as far as it must for the one to lie within the other. So it settles
 * within a wake-up's latency of the truth, and follows drift. */
static void read_times(struct kiln_gpu *gpu, const struct recording *recording, struct pass *pass) {
    uint64_t ticks[2];
    VkResult result = gpu->vk.GetQueryPoolResults(gpu->vk.device, recording->queries,
                                                  first_query(recording, pass), 2, sizeof(ticks),
                                                  ticks, sizeof(*ticks), VK_QUERY_RESULT_64_BIT);
    long double period_ns = gpu->adapter.limits.timestampPeriod;
    if (result != VK_SUCCESS || ticks[1] < ticks[0] || ticks[1] * period_ns >= 0x1p62L)
        return;
    int64_t start_ns = (int64_t)(ticks[0] * period_ns);
    int64_t end_ns = (int64_t)(ticks[1] * period_ns);
    int64_t offset_ns = gpu->clock_offset_ns ?: INT64_MAX;
    offset_ns = MAX(MIN(offset_ns, pass->end_ns - end_ns), pass->start_ns - start_ns);
    gpu->clock_offset_ns = offset_ns;
    pass->start_ns = start_ns + offset_ns;
    pass->end_ns = end_ns + offset_ns;
}

/* The host sees an end late, and a start not at all. The passes that one waited for tell more. */
static void join_times(struct recording *recording, struct pass *pass) {
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++) {
        struct pass *earlier =
            pass->awaited[lane] ? &recording->passes[pass->awaited[lane] - 1] : NULL;
        if (earlier && !pass->is_timed)
            pass->start_ns = MAX(pass->start_ns, earlier->end_ns);
        else if (earlier && !earlier->is_timed)
            earlier->end_ns = MIN(earlier->end_ns, pass->start_ns);
    }
}

void recording_account(struct kiln_gpu *gpu, struct recording *recording) {
    struct pass *end = recording->passes + recording->pass_count;
    for (struct pass *pass = recording->passes; pass < end; pass++) {
        pass->start_ns = recording->submitted_ns;
        pass->end_ns = streams_seen_ns(gpu, pass);
        if (pass->is_timed)
            read_times(gpu, recording, pass);
        join_times(recording, pass);
    }
    for (const struct pass *pass = recording->passes; pass < end; pass++) {
        trace_add(gpu->books->trace,
                  &(struct trace_event){pass->start_ns, MAX(pass->start_ns, pass->end_ns),
                                        pass->copied_bytes, pass->lane, recording->label});
        runtime_count_copy(gpu, pass->lane, pass->copied_bytes);
    }
    recording_reset(gpu, recording);
}

/* On the host, since a queue for transfers cannot. */
void recording_reset(struct kiln_gpu *gpu, struct recording *recording) {
    if (recording->queries)
        gpu->vk.ResetQueryPool(gpu->vk.device, recording->queries, 0, 2 * recording->pass_count);
}
