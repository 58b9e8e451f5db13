/* dma-buf, played by the driver's opaque descriptors; or no descriptors at all. */
#include <string.h>

#include "services/gpu/layer/layer.h"

static uint32_t real_type(uint32_t type) {
    return HAS(DMA_BUF) && type == VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT
               ? VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
               : type;
}

VkResult hook_EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer,
                                                 uint32_t *count, VkExtensionProperties *ret) {
    VkResult result = below.EnumerateDeviceExtensionProperties(physical, layer, count, ret);
    /* Names are swapped, so that the count stays. */
    for (uint32_t i = 0; ret && result >= VK_SUCCESS && i < *count; i++) {
        char *name = ret[i].extensionName;
        if (HAS(DMA_BUF) && strcmp(name, VK_GOOGLE_DECORATE_STRING_EXTENSION_NAME) == 0)
            ret[i] = (VkExtensionProperties){VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME, 1};
        if (HAS(NO_FDS) && strcmp(name, VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME) == 0)
            ret[i] = (VkExtensionProperties){"VK_KILN_nothing", 1};
    }
    return result;
}

void hook_GetPhysicalDeviceExternalBufferProperties(VkPhysicalDevice physical,
                                                    const VkPhysicalDeviceExternalBufferInfo *info,
                                                    VkExternalBufferProperties *ret) {
    VkPhysicalDeviceExternalBufferInfo real = *info;
    real.handleType = real_type(info->handleType);
    below.GetPhysicalDeviceExternalBufferProperties(physical, &real, ret);
    if (real.handleType != info->handleType)
        ret->externalMemoryProperties.compatibleHandleTypes = info->handleType;
}

VkResult hook_CreateBuffer(VkDevice device, const VkBufferCreateInfo *info,
                           const VkAllocationCallbacks *allocator, VkBuffer *ret) {
    VkBufferCreateInfo real = *info;
    VkExternalMemoryBufferCreateInfo external;
    if (info->pNext) {
        external = *(const VkExternalMemoryBufferCreateInfo *)info->pNext;
        external.handleTypes = real_type(external.handleTypes);
        real.pNext = &external;
    }
    real.sharingMode = HAS(QUEUES) ? VK_SHARING_MODE_EXCLUSIVE : real.sharingMode;
    return below.CreateBuffer(device, &real, allocator, ret);
}

VkResult allocate_shared(VkDevice device, const VkMemoryAllocateInfo *info,
                         const VkAllocationCallbacks *allocator, VkDeviceMemory *ret) {
    VkExportMemoryAllocateInfo *export =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO);
    VkImportMemoryFdInfoKHR *import =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR);
    uint32_t none = 0;
    uint32_t *type = export ? &export->handleTypes : import ? &import->handleType : &none;
    uint32_t given = *type;
    *type = real_type(given);
    VkResult result = below.AllocateMemory(device, info, allocator, ret);
    *type = given;
    return result;
}

VkResult hook_GetMemoryFdKHR(VkDevice device, const VkMemoryGetFdInfoKHR *info, int *ret) {
    VkMemoryGetFdInfoKHR real = *info;
    real.handleType = real_type(info->handleType);
    if (HAS(BROKEN_DMA_BUF) && real.handleType != info->handleType)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    return below.GetMemoryFdKHR(device, &real, ret);
}

VkResult hook_GetMemoryFdPropertiesKHR(VkDevice device, VkExternalMemoryHandleTypeFlagBits type,
                                       int fd, VkMemoryFdPropertiesKHR *ret) {
    if (!HAS(DMA_BUF))
        return below.GetMemoryFdPropertiesKHR(device, type, fd, ret);
    ret->memoryTypeBits = 1;
    return VK_SUCCESS;
}
