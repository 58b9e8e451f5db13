/* A physical device: what it can do, and which of its queues and memory types the runtime takes. */
#pragma once

#include "services/gpu/runtime/vulkan.h"

#define BUFFER_USAGE                                                       \
    (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | \
     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)

struct adapter {
    struct kiln_gpu_device info;
    VkPhysicalDevice physical;
    VkPhysicalDeviceLimits limits;
    VkPhysicalDeviceFeatures features;
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t host_import_alignment;
    bool is_timed[KILN_GPU_LANE_COUNT]; /* by the device */
    /* The distinct ones of the lanes. */
    uint32_t families[KILN_GPU_LANE_COUNT];
    uint32_t family_count;
};

/* `wanted` is as kiln_gpu_options.device. */
int adapter_choose(struct vulkan *vk, const char *wanted, struct adapter *ret);
int adapter_create_device(const struct adapter *adapter, struct vulkan *vk);

/* The best of `type_bits` that has the required properties, or -1. */
int adapter_memory_type(const struct adapter *adapter, uint32_t type_bits,
                        VkMemoryPropertyFlags required);

VkExternalMemoryHandleTypeFlagBits adapter_handle_type(enum kiln_gpu_sharing sharing);

/* Into 37 bytes. */
void adapter_format_uuid(const uint8_t *bytes, char *text);
