#include "services/gpu/runtime/stream.h"

#include "libs/base/clock.h"
#include "services/gpu/runtime/runtime.h"

/* A milestone as Vulkan takes it. */
struct semaphore_list {
    uint32_t count;
    VkSemaphore semaphores[KILN_GPU_LANE_COUNT];
    uint64_t values[KILN_GPU_LANE_COUNT];
};

static struct semaphore_list list_semaphores(const struct kiln_gpu *gpu,
                                             const struct milestone *milestone) {
    struct semaphore_list list = {0};
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++) {
        if (milestone->values[lane]) {
            list.semaphores[list.count] = gpu->scheduler.streams[lane].timeline;
            list.values[list.count++] = milestone->values[lane];
        }
    }
    return list;
}

static VkResult submit_pass(struct kiln_gpu *gpu, const struct recording *recording,
                            struct pass *pass) {
    static const VkPipelineStageFlags stages[KILN_GPU_LANE_COUNT] = {
        [0 ... KILN_GPU_LANE_COUNT - 1] = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT};
    struct stream *stream = &gpu->scheduler.streams[pass->lane];
    struct milestone start = {0};
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++)
        if (pass->awaited[lane])
            start.values[lane] = recording->passes[pass->awaited[lane] - 1].value;
    struct semaphore_list waits = list_semaphores(gpu, &start);
    pass->value = stream->submitted + 1;
    VkTimelineSemaphoreSubmitInfo values = {
        VK_TYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO), .waitSemaphoreValueCount = waits.count,
        .pWaitSemaphoreValues = waits.values,    .signalSemaphoreValueCount = 1,
        .pSignalSemaphoreValues = &pass->value,
    };
    VkSubmitInfo info = {
        VK_TYPE(SUBMIT_INFO),
        .pNext = &values,
        .waitSemaphoreCount = waits.count,
        .pWaitSemaphores = waits.semaphores,
        .pWaitDstStageMask = stages,
        .commandBufferCount = 1,
        .pCommandBuffers = &pass->commands,
        .signalSemaphoreCount = 1,
        .pSignalSemaphores = &stream->timeline,
    };
    VkResult result = gpu->vk.QueueSubmit(stream->queue, 1, &info, VK_NULL_HANDLE);
    if (result == VK_SUCCESS)
        stream->submitted = pass->value;
    return result;
}

VkResult streams_submit(struct kiln_gpu *gpu, struct recording *recording, struct milestone *end) {
    recording->submitted_ns = clock_monotonic_ns();
    for (struct pass *pass = recording->passes; pass < recording->passes + recording->pass_count;
         pass++) {
        VkResult result = submit_pass(gpu, recording, pass);
        if (result != VK_SUCCESS)
            return result;
        end->values[pass->lane] = pass->value;
    }
    return VK_SUCCESS;
}

VkResult streams_wait(struct kiln_gpu *gpu, const struct milestone *milestone,
                      uint64_t timeout_ns) {
    struct semaphore_list list = list_semaphores(gpu, milestone);
    VkSemaphoreWaitInfo info = {VK_TYPE(SEMAPHORE_WAIT_INFO), .semaphoreCount = list.count,
                                .pSemaphores = list.semaphores, .pValues = list.values};
    return list.count ? gpu->vk.WaitSemaphores(gpu->vk.device, &info, timeout_ns) : VK_SUCCESS;
}

static void note_reached(struct stream *stream, uint64_t value) {
    int64_t now_ns = value > stream->reached ? clock_monotonic_ns() : 0;
    while (stream->reached < value)
        stream->seen_ns[++stream->reached % ARRAY_SIZE(stream->seen_ns)] = now_ns;
}

int64_t streams_seen_ns(const struct kiln_gpu *gpu, const struct pass *pass) {
    const struct stream *stream = &gpu->scheduler.streams[pass->lane];
    return stream->seen_ns[pass->value % ARRAY_SIZE(stream->seen_ns)];
}

VkResult streams_poll(struct kiln_gpu *gpu) {
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++) {
        struct stream *stream = &gpu->scheduler.streams[lane];
        uint64_t value = stream->reached;
        VkResult result =
            value == stream->submitted
                ? VK_SUCCESS
                : gpu->vk.GetSemaphoreCounterValue(gpu->vk.device, stream->timeline, &value);
        if (result != VK_SUCCESS)
            return result;
        /* Some drivers tell of a loss by signalling everything. */
        if (value > stream->submitted)
            return VK_ERROR_DEVICE_LOST;
        note_reached(stream, value);
    }
    return VK_SUCCESS;
}

bool streams_have_reached(const struct kiln_gpu *gpu, const struct milestone *milestone) {
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++)
        if (gpu->scheduler.streams[lane].reached < milestone->values[lane])
            return false;
    return true;
}
