/* Memory as a discrete GPU has it, all on the driver's one type. */
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "services/gpu/layer/layer.h"

enum {
    TYPE_DEVICE,
    TYPE_COHERENT,
    TYPE_CACHED,
    TYPE_COUNT,
};

struct allocation {
    struct allocation *prev, *next;
    VkDeviceMemory memory;
    uint32_t type;
    VkDeviceSize size;
    uint8_t *real;  /* what the device sees */
    uint8_t *cache; /* what the host sees, if that differs */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;
static uint32_t allocation_count;

static struct allocation *find_allocation(VkDeviceMemory memory) {
    HOLD(&lock);
    struct allocation *allocation;
    DL_SEARCH_SCALAR(allocations, allocation, memory, memory);
    return allocation;
}

void hook_GetPhysicalDeviceMemoryProperties(VkPhysicalDevice physical,
                                            VkPhysicalDeviceMemoryProperties *ret) {
    const VkMemoryPropertyFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
    if (!HAS(MEMORY))
        return below.GetPhysicalDeviceMemoryProperties(physical, ret);
    *ret = (VkPhysicalDeviceMemoryProperties){
        TYPE_COUNT,
        {[TYPE_DEVICE] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0},
         [TYPE_COHERENT] = {visible | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 1},
         [TYPE_CACHED] = {visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1}},
        2,
        {{UINT64_C(1) << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {UINT64_C(4) << 30, 0}},
    };
}

void hook_GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *ret) {
    below.GetBufferMemoryRequirements(device, buffer, ret);
    /* Buffers of whole pages take more than they ask for, as the large pages of a GPU make them. */
    VkDeviceSize unit = ret->size % 4096 ? 1024 : 65536;
    if (HAS(MEMORY))
        *ret = (VkMemoryRequirements){(ret->size + unit - 1) / unit * unit, 1024,
                                      (1U << TYPE_COUNT) - 1};
}

VkResult hook_GetMemoryHostPointerPropertiesEXT(VkDevice device,
                                                VkExternalMemoryHandleTypeFlagBits type,
                                                const void *pointer,
                                                VkMemoryHostPointerPropertiesEXT *ret) {
    VkResult result = below.GetMemoryHostPointerPropertiesEXT(device, type, pointer, ret);
    if (HAS(MEMORY))
        ret->memoryTypeBits = 1U << TYPE_COHERENT | 1U << TYPE_CACHED;
    return result;
}

VkResult hook_AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDeviceMemory *ret) {
    if (control->max_allocation_count && allocation_count >= control->max_allocation_count)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkMemoryAllocateInfo real = *info;
    real.memoryTypeIndex = HAS(MEMORY) ? 0 : real.memoryTypeIndex;
    VkResult result = allocate_shared(device, &real, allocator, ret);
    if (result != VK_SUCCESS)
        return result;
    struct allocation *allocation = malloc(sizeof(*allocation));
    *allocation = (struct allocation){.memory = *ret, info->memoryTypeIndex, info->allocationSize};
    bool is_import =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR) ||
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT);
    if (HAS(MEMORY) &&
        below.MapMemory(device, *ret, 0, VK_WHOLE_SIZE, 0, (void **)&allocation->real) ==
            VK_SUCCESS &&
        !is_import)
        memset(allocation->real, 0xa5, allocation->size);
    if (HAS(MEMORY) && allocation->type == TYPE_CACHED)
        allocation->cache = memset(malloc(allocation->size), 0x5a, allocation->size);
    HOLD(&lock);
    DL_PREPEND(allocations, allocation);
    control->allocation_count = ++allocation_count;
    return VK_SUCCESS;
}

void hook_FreeMemory(VkDevice device, VkDeviceMemory memory,
                     const VkAllocationCallbacks *allocator) {
    struct allocation *allocation = find_allocation(memory);
    if (allocation) {
        HOLD(&lock);
        DL_DELETE(allocations, allocation);
        control->allocation_count = --allocation_count;
        free(allocation->cache);
        free(allocation);
    }
    below.FreeMemory(device, memory, allocator);
}

VkResult hook_MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                        VkDeviceSize size, VkMemoryMapFlags flags, void **ret) {
    if (!HAS(MEMORY))
        return below.MapMemory(device, memory, offset, size, flags, ret);
    const struct allocation *allocation = find_allocation(memory);
    if (allocation->type == TYPE_DEVICE)
        return VK_ERROR_MEMORY_MAP_FAILED;
    *ret = (allocation->cache ?: allocation->real) + offset;
    return VK_SUCCESS;
}

static VkResult copy_ranges(uint32_t count, const VkMappedMemoryRange *ranges, bool is_flush) {
    for (const VkMappedMemoryRange *range = ranges; range < ranges + count; range++) {
        const struct allocation *allocation = find_allocation(range->memory);
        if (range->offset + range->size > allocation->size)
            abort();
        uint8_t *to = is_flush ? allocation->real : allocation->cache;
        const uint8_t *from = is_flush ? allocation->cache : allocation->real;
        /* Readers invalidate beside each other, which must then be no write. */
        if (allocation->cache && memcmp(to + range->offset, from + range->offset, range->size) != 0)
            memcpy(to + range->offset, from + range->offset, range->size);
    }
    return VK_SUCCESS;
}

VkResult hook_FlushMappedMemoryRanges(VkDevice device, uint32_t count,
                                      const VkMappedMemoryRange *ranges) {
    return HAS(MEMORY) ? copy_ranges(count, ranges, true)
                       : below.FlushMappedMemoryRanges(device, count, ranges);
}

VkResult hook_InvalidateMappedMemoryRanges(VkDevice device, uint32_t count,
                                           const VkMappedMemoryRange *ranges) {
    return HAS(MEMORY) ? copy_ranges(count, ranges, false)
                       : below.InvalidateMappedMemoryRanges(device, count, ranges);
}
