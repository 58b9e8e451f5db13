#include "services/gpu/bench/raw.h"

#include <string.h>

#include "services/gpu/bench/bench.h"

#define MUST(call) must(vulkan_check(raw->vk.call, #call))

static void create_buffer(struct raw *raw, int index, uint64_t size, VkMemoryPropertyFlags flags) {
    VkDevice device = raw->vk.device;
    VkBufferCreateInfo info = {VK_TYPE(BUFFER_CREATE_INFO), .size = size,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    MUST(CreateBuffer(device, &info, NULL, &raw->buffers[index]));
    VkMemoryRequirements needs;
    raw->vk.GetBufferMemoryRequirements(device, raw->buffers[index], &needs);
    VkMemoryAllocateInfo order = {VK_TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = needs.size,
                                  .memoryTypeIndex = (uint32_t)adapter_memory_type(
                                      &raw->adapter, needs.memoryTypeBits, flags)};
    MUST(AllocateMemory(device, &order, NULL, &raw->memories[index]));
    MUST(BindBufferMemory(device, raw->buffers[index], raw->memories[index], 0));
}

void raw_open(struct raw *raw, const char *device, uint64_t size) {
    must(vulkan_open(&raw->vk));
    must(adapter_choose(&raw->vk, device, &raw->adapter));
    must(adapter_create_device(&raw->adapter, &raw->vk));
    MUST(CreateFence(raw->vk.device, &(VkFenceCreateInfo){VK_TYPE(FENCE_CREATE_INFO)}, NULL,
                     &raw->fence));
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++) {
        struct kiln_gpu_queue queue = raw->adapter.info.lanes[lane];
        VkCommandPoolCreateInfo info = {VK_TYPE(COMMAND_POOL_CREATE_INFO),
                                        .queueFamilyIndex = queue.family};
        MUST(CreateCommandPool(raw->vk.device, &info, NULL, &raw->pools[lane]));
        raw->vk.GetDeviceQueue(raw->vk.device, queue.family, queue.index, &raw->queues[lane]);
    }
    create_buffer(raw, 0, size,
                  VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    create_buffer(raw, 1, size, 0);
    MUST(MapMemory(raw->vk.device, raw->memories[0], 0, size, 0, (void **)&raw->mapped));
}

void raw_cleanup(struct raw *raw) {
    for (int i = 0; i < 2; i++) {
        raw->vk.DestroyBuffer(raw->vk.device, raw->buffers[i], NULL);
        raw->vk.FreeMemory(raw->vk.device, raw->memories[i], NULL);
    }
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++)
        raw->vk.DestroyCommandPool(raw->vk.device, raw->pools[lane], NULL);
    raw->vk.DestroyFence(raw->vk.device, raw->fence, NULL);
    vulkan_cleanup(&raw->vk);
}

struct raw_copy raw_record(struct raw *raw, enum kiln_gpu_lane lane, VkBufferCopy region,
                           unsigned count) {
    struct raw_copy copy = {raw, .lane = lane};
    VkCommandBufferAllocateInfo info = {VK_TYPE(COMMAND_BUFFER_ALLOCATE_INFO),
                                        .commandPool = raw->pools[lane], .commandBufferCount = 1};
    MUST(AllocateCommandBuffers(raw->vk.device, &info, &copy.commands));
    MUST(BeginCommandBuffer(copy.commands,
                            &(VkCommandBufferBeginInfo){VK_TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    int source = lane == KILN_GPU_LANE_DOWNLOAD;
    for (unsigned i = 0; i < count; i++)
        raw->vk.CmdCopyBuffer(copy.commands, raw->buffers[source], raw->buffers[!source], 1,
                              &region);
    MUST(EndCommandBuffer(copy.commands));
    return copy;
}

void raw_run(void *context) {
    const struct raw_copy *copy = context;
    struct raw *raw = copy->raw;
    VkSubmitInfo info = {VK_TYPE(SUBMIT_INFO), .commandBufferCount = 1,
                         .pCommandBuffers = &copy->commands};
    MUST(QueueSubmit(raw->queues[copy->lane], 1, &info, raw->fence));
    MUST(WaitForFences(raw->vk.device, 1, &raw->fence, VK_TRUE, UINT64_MAX));
    MUST(ResetFences(raw->vk.device, 1, &raw->fence));
}
