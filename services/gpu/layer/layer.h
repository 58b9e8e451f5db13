/* What the layer's files share. It serves one driver, so it has one table of the functions below
 * it. */
#pragma once

#define VK_NO_PROTOTYPES
#include <stdbool.h>
#include <vulkan/vulkan.h>

#include "services/gpu/layer/control.h"

// clang-format off
#define INSTANCE_HOOKS(X)                                                                          \
    X(CreateDevice) X(EnumerateDeviceExtensionProperties)                                          \
    X(GetPhysicalDeviceExternalBufferProperties) X(GetPhysicalDeviceMemoryProperties)              \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_HOOKS(X)                                                                            \
    X(AllocateMemory) X(CreateBuffer) X(CreateCommandPool) X(DestroyDevice) X(DeviceWaitIdle)      \
    X(FlushMappedMemoryRanges) X(FreeMemory) X(GetBufferMemoryRequirements) X(GetDeviceQueue)      \
    X(GetMemoryFdKHR) X(GetMemoryFdPropertiesKHR) X(GetMemoryHostPointerPropertiesEXT)             \
    X(GetQueryPoolResults) X(GetSemaphoreCounterValue) X(InvalidateMappedMemoryRanges)             \
    X(MapMemory) X(QueueSubmit) X(WaitSemaphores)
// clang-format on

extern struct below {
#define MEMBER(name) PFN_vk##name name;
    INSTANCE_HOOKS(MEMBER)
    DEVICE_HOOKS(MEMBER)
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
    PFN_vkGetDeviceProcAddr GetDeviceProcAddr;
} below;

#define DECLARE_HOOK(name) __typeof__(*(PFN_vk##name)0) hook_##name;
INSTANCE_HOOKS(DECLARE_HOOK)
DEVICE_HOOKS(DECLARE_HOOK)

extern volatile struct layer_control *control;
#define HAS(feature) (control->features & LAYER_##feature)

/* The structure of that type in a chain, or NULL. */
void *find_in_chain(const void *chain, VkStructureType type);

/* Of queues.c. */
VkResult queues_add_device(VkDevice handle);
/* Of sharing.c: the driver's allocation, with opaque descriptors for dma-buf. */
__typeof__(hook_AllocateMemory) allocate_shared;
