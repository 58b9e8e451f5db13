/* The layer's place in the loader's chains. */
#include "services/gpu/layer/layer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vulkan/vk_layer.h>

struct below below;
volatile struct layer_control *control;

void *find_in_chain(const void *chain, VkStructureType type) {
    const VkBaseInStructure *link = chain;
    while (link && link->sType != type)
        link = link->pNext;
    return (void *)link;
}

/* The loader's structures for instances and devices start alike. */
static void *find_link_info(const void *chain, VkStructureType type) {
    VkLayerInstanceCreateInfo *info = find_in_chain(chain, type);
    while (info->function != VK_LAYER_LINK_INFO)
        info = find_in_chain(info->pNext, type);
    return info;
}

__attribute__((constructor)) static void map_control(void) {
    int fd = open(getenv(LAYER_CONTROL_VARIABLE) ?: "", O_RDWR | O_CLOEXEC);
    control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

__attribute__((destructor)) static void unmap_control(void) {
    munmap((void *)control, sizeof(*control));
}

static VkResult hook_CreateInstance(const VkInstanceCreateInfo *info,
                                    const VkAllocationCallbacks *allocator, VkInstance *ret) {
    if (control == MAP_FAILED)
        return VK_ERROR_LAYER_NOT_PRESENT;
    VkLayerInstanceCreateInfo *link =
        find_link_info(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    PFN_vkGetInstanceProcAddr find = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(info, allocator, ret);
    if (result != VK_SUCCESS || below.GetInstanceProcAddr)
        return result;
    below.GetInstanceProcAddr = find;
#define LOAD(name) below.name = (PFN_vk##name)find(*ret, "vk" #name);
    INSTANCE_HOOKS(LOAD)
#undef LOAD
    return VK_SUCCESS;
}

VkResult hook_CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                           const VkAllocationCallbacks *allocator, VkDevice *ret) {
    if (control->refuses_devices)
        return VK_ERROR_INITIALIZATION_FAILED;
    VkLayerDeviceCreateInfo *link =
        find_link_info(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    PFN_vkGetDeviceProcAddr find = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkDeviceCreateInfo real = *info;
    VkDeviceQueueCreateInfo only = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                    .pQueuePriorities = &(float){1}};
    if (HAS(QUEUES)) {
        real.queueCreateInfoCount = 1;
        real.pQueueCreateInfos = &only;
    }
    VkResult result = below.CreateDevice(physical, &real, allocator, ret);
    if (result != VK_SUCCESS)
        return result;
    /* The driver may have been unloaded since the last. */
    below.GetDeviceProcAddr = find;
#define LOAD(name) below.name = (PFN_vk##name)find(*ret, "vk" #name);
    DEVICE_HOOKS(LOAD)
    return queues_add_device(*ret);
}

/* Other layers ask these. */
static void hook_GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice physical,
                                                    VkPhysicalDeviceMemoryProperties2 *ret) {
    hook_GetPhysicalDeviceMemoryProperties(physical, &ret->memoryProperties);
}

static void hook_GetBufferMemoryRequirements2(VkDevice device,
                                              const VkBufferMemoryRequirementsInfo2 *info,
                                              VkMemoryRequirements2 *ret) {
    hook_GetBufferMemoryRequirements(device, info->buffer, &ret->memoryRequirements);
}

#define MATCH(hook)                    \
    if (strcmp(name, "vk" #hook) == 0) \
        return (PFN_vkVoidFunction)hook_##hook;

static PFN_vkVoidFunction hook_GetDeviceProcAddr(VkDevice device, const char *name) {
    MATCH(GetDeviceProcAddr)
    MATCH(GetBufferMemoryRequirements2)
    DEVICE_HOOKS(MATCH)
    return below.GetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction hook_GetInstanceProcAddr(VkInstance instance, const char *name) {
    MATCH(GetInstanceProcAddr)
    MATCH(CreateInstance)
    MATCH(GetPhysicalDeviceMemoryProperties2)
    INSTANCE_HOOKS(MATCH)
    return below.GetInstanceProcAddr ? below.GetInstanceProcAddr(instance, name) : NULL;
}

__attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct) {
    pVersionStruct->loaderLayerInterfaceVersion = 2;
    pVersionStruct->pfnGetInstanceProcAddr = hook_GetInstanceProcAddr;
    pVersionStruct->pfnGetDeviceProcAddr = hook_GetDeviceProcAddr;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
