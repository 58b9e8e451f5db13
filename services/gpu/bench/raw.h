/* The peer: the least Vulkan that copies. It has its own device, with the runtime's choice of
 * queues and memory types, and takes nothing else from it. */
#pragma once

#include "services/gpu/runtime/adapter.h"

struct raw {
    struct vulkan vk;
    struct adapter adapter;
    VkFence fence;
    VkCommandPool pools[KILN_GPU_LANE_COUNT];
    VkQueue queues[KILN_GPU_LANE_COUNT];
    /* A buffer for the host, and one on the device. */
    VkBuffer buffers[2];
    VkDeviceMemory memories[2];
    uint8_t *mapped;
};

/* `raw` starts as zeros, but for the `log` of its `vk`. */
void raw_open(struct raw *raw, const char *device, uint64_t size);
void raw_cleanup(struct raw *raw);

struct raw_copy {
    struct raw *raw;
    enum kiln_gpu_lane lane;
    VkCommandBuffer commands;
};
/* `lane` is that of uploads or downloads. The copy is made `count` times, with no barrier. */
struct raw_copy raw_record(struct raw *raw, enum kiln_gpu_lane lane, VkBufferCopy region,
                           unsigned count);
/* Submits a struct raw_copy, and waits. */
void raw_run(void *context);
