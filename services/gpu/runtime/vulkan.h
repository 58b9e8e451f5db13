/* Vulkan's loader and an instance of it. It is loaded when needed, so that a program starts, and
 * can say what is missing, on a machine without one. */
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

#include "services/gpu/runtime/failure.h"

// clang-format off
#define VULKAN_INSTANCE_FUNCTIONS(X)                                                               \
    X(CreateDebugUtilsMessengerEXT) X(CreateDevice) X(DestroyDebugUtilsMessengerEXT)               \
    X(DestroyInstance) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices)           \
    X(GetDeviceProcAddr) X(GetPhysicalDeviceExternalBufferProperties)                              \
    X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties)                             \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2)                                 \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define VULKAN_DEVICE_FUNCTIONS(X)                                                                 \
    X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer)    \
    X(BindBufferMemory) X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdCopyBuffer)               \
    X(CmdDispatch) X(CmdFillBuffer) X(CmdPipelineBarrier) X(CmdPushConstants)                      \
    X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines)            \
    X(CreateDescriptorPool) X(CreateDescriptorSetLayout) X(CreateFence) X(CreatePipelineLayout)    \
    X(CreateQueryPool) X(CreateSemaphore) X(CreateShaderModule) X(DestroyBuffer)                   \
    X(DestroyCommandPool) X(DestroyDescriptorPool) X(DestroyDescriptorSetLayout) X(DestroyDevice)  \
    X(DestroyFence) X(DestroyPipeline) X(DestroyPipelineLayout) X(DestroyQueryPool)                \
    X(DestroySemaphore) X(DestroyShaderModule) X(DeviceWaitIdle) X(EndCommandBuffer)               \
    X(FlushMappedMemoryRanges) X(FreeMemory) X(GetBufferMemoryRequirements) X(GetDeviceQueue)      \
    X(GetMemoryFdKHR) X(GetMemoryFdPropertiesKHR) X(GetMemoryHostPointerPropertiesEXT)             \
    X(GetQueryPoolResults) X(GetSemaphoreCounterValue) X(InvalidateMappedMemoryRanges)             \
    X(MapMemory) X(QueueSubmit) X(ResetFences) X(ResetQueryPool) X(UpdateDescriptorSets)           \
    X(WaitForFences) X(WaitSemaphores)
// clang-format on

#define VK_TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

/* Zero is one that is not open. AUTO(vulkan) closes one. It must not move once open. */
struct vulkan {
    /* Set these first, if at all. */
    void (*log)(void *context, const char *message);
    void *log_context;

    VkInstance instance;
    VkDebugUtilsMessengerEXT messenger;
    VkDevice device;
#define VULKAN_MEMBER(name) PFN_vk##name name;
    VULKAN_INSTANCE_FUNCTIONS(VULKAN_MEMBER)
    VULKAN_DEVICE_FUNCTIONS(VULKAN_MEMBER)
};

int vulkan_open(struct vulkan *vk);
int vulkan_create_device(struct vulkan *vk, VkPhysicalDevice physical,
                         const VkDeviceCreateInfo *info);
void vulkan_cleanup(struct vulkan *vk);

/* 0, or the failure of `what` as an errno. */
int vulkan_check(VkResult result, const char *what);
