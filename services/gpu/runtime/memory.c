#include "services/gpu/runtime/memory.h"

#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "services/gpu/runtime/quota.h"
#include "services/gpu/runtime/runtime.h"

enum {
    MIN_BLOCK_BYTES = 256 << 10,
    MAX_BLOCK_BYTES = 64 << 20,
    /* A larger buffer has a block of its own. */
    MAX_POOLED_BYTES = 16 << 20,
    /* So that one block's spare room does not use a quota up. */
    BLOCKS_IN_QUOTA = 8,
};

static void block_free(struct kiln_gpu *gpu, struct block *block) {
    gpu->vk.FreeMemory(gpu->vk.device, block->memory, NULL);
    if (block->quota)
        quota_refund(block->quota, block->size);
    (void)reference_drop(&gpu->blocks.count);
    vector_cleanup(&block->used);
    free(block);
}

static int block_allocate(struct kiln_gpu *gpu, struct block *block,
                          const struct memory_order *order) {
    uint32_t max_count = gpu->adapter.limits.maxMemoryAllocationCount;
    if (__atomic_add_fetch(&gpu->blocks.count, 1, __ATOMIC_RELAXED) > max_count)
        return fail(-EFBIG, "the driver allows no more than %u blocks of memory", max_count);
    int r = order->quota ? quota_charge(order->quota, block->size) : 0;
    if (r < 0)
        return r;
    block->quota = order->quota;
    VkMemoryAllocateInfo info = {VK_TYPE(MEMORY_ALLOCATE_INFO), order->chain, block->size,
                                 block->type};
    VkDeviceMemory memory;
    r = runtime_result(gpu, gpu->vk.AllocateMemory(gpu->vk.device, &info, NULL, &memory),
                       "allocate memory");
    if (r < 0)
        return r;
    block->memory = memory;
    if (!order->is_for_host)
        return 0;
    return runtime_result(
        gpu,
        gpu->vk.MapMemory(gpu->vk.device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&block->mapped),
        "map memory");
}

static int block_new(struct kiln_gpu *gpu, const struct memory_order *order, uint32_t type,
                     uint64_t size, struct block **ret) {
    struct block *block = calloc(1, sizeof(*block));
    if (!block)
        return fail_for_memory();
    block->size = size;
    block->type = type;
    block->is_coherent =
        gpu->adapter.memory.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    int r = block_allocate(gpu, block, order)
                ?: vector_reserve(&block->used, 1) ? 0
                                                   : fail_for_memory();
    if (r < 0)
        block_free(gpu, block);
    else
        *ret = block;
    return r;
}

/* Takes the gap before the used extent `index`, if that is large enough. */
static bool take_gap(struct block *block, size_t index, struct placement *placement) {
    struct extent *used = block->used.items;
    uint64_t size = round_up(placement->requirements.size, MEMORY_GRAIN_BYTES);
    uint64_t start = round_up(index ? used[index - 1].end : 0, placement->requirements.alignment);
    if (start + size > (index < block->used.count ? used[index].start : block->size))
        return false;
    memmove(used + index + 1, used + index, (block->used.count++ - index) * sizeof(*used));
    used[index] = (struct extent){start, start + size};
    block->used_bytes += size;
    placement->block = block;
    placement->offset = start;
    return true;
}

static bool take_room(struct block *block, struct placement *placement) {
    if (block->size - block->used_bytes < placement->requirements.size ||
        !vector_reserve(&block->used, 1))
        return false;
    bool is_taken = take_gap(block, block->used.count, placement);
    for (size_t i = 0; i < block->used.count && !is_taken; i++)
        is_taken = take_gap(block, i, placement);
    return is_taken;
}

static int place_in_pool(struct kiln_gpu *gpu, struct placement *placement,
                         const struct memory_order *order, uint32_t type) {
    uint64_t pooled_bytes = 0;
    struct block *block;
    {
        HOLD(&gpu->blocks.lock);
        DL_FOREACH (gpu->blocks.pooled, block) {
            if (block->quota != order->quota || block->type != type ||
                (block->mapped != NULL) != order->is_for_host)
                continue;
            if (take_room(block, placement))
                return 0;
            pooled_bytes += block->size;
        }
    }
    /* Each block doubles the pool. Near a limit, each takes half of what is left or more. */
    uint64_t needed = round_up(placement->requirements.size, MEMORY_GRAIN_BYTES);
    uint64_t roomy = MIN(MAX(pooled_bytes, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES);
    roomy = round_up(MIN(roomy, quota_max_bytes(order->quota) / BLOCKS_IN_QUOTA), 4096);
    int r;
    while ((r = block_new(gpu, order, type, MAX(roomy, needed), &block)) < 0 && roomy > needed)
        roomy = roomy / 2 / MEMORY_GRAIN_BYTES * MEMORY_GRAIN_BYTES;
    if (r < 0)
        return r;
    block->is_pooled = true;
    take_gap(block, 0, placement);
    HOLD(&gpu->blocks.lock);
    DL_PREPEND(gpu->blocks.pooled, block);
    return 0;
}

int placement_create(struct kiln_gpu *gpu, struct placement *placement, uint64_t size,
                     VkExternalMemoryHandleTypeFlags handle_type) {
    const struct adapter *adapter = &gpu->adapter;
    VkExternalMemoryBufferCreateInfo external = {VK_TYPE(EXTERNAL_MEMORY_BUFFER_CREATE_INFO),
                                                 .handleTypes = handle_type};
    VkBufferCreateInfo info = {
        VK_TYPE(BUFFER_CREATE_INFO),
        .pNext = handle_type ? &external : NULL,
        .size = round_up(size, MEMORY_GRAIN_BYTES),
        .usage = BUFFER_USAGE,
        /* Concurrent sharing costs a buffer nothing, and transfers of ownership would tie each
         * range to a lane. */
        .sharingMode =
            adapter->family_count > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = adapter->family_count,
        .pQueueFamilyIndices = adapter->families,
    };
    VkBuffer buffer;
    int r = runtime_result(gpu, gpu->vk.CreateBuffer(gpu->vk.device, &info, NULL, &buffer),
                           "create a buffer");
    if (r < 0)
        return r;
    *placement = (struct placement){.buffer = buffer, .size = info.size};
    gpu->vk.GetBufferMemoryRequirements(gpu->vk.device, buffer, &placement->requirements);
    return 0;
}

int placement_bind(struct kiln_gpu *gpu, struct placement *placement,
                   const struct memory_order *order) {
    const VkMemoryRequirements *requirements = &placement->requirements;
    int type = adapter_memory_type(
        &gpu->adapter, requirements->memoryTypeBits & (order->type_bits ?: UINT32_MAX),
        order->required | (order->is_for_host ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT : 0));
    if (type < 0)
        return fail(-ENOSYS, "the device has no type of memory for such a buffer");
    int r = order->is_dedicated || requirements->size > MAX_POOLED_BYTES
                ? block_new(gpu, order, (uint32_t)type, requirements->size, &placement->block)
                : place_in_pool(gpu, placement, order, (uint32_t)type);
    return r
               ?: runtime_result(gpu,
                                 gpu->vk.BindBufferMemory(gpu->vk.device, placement->buffer,
                                                          placement->block->memory,
                                                          placement->offset),
                                 "bind a buffer");
}

/* Returns whether that left the block empty, and out of the pool. */
static bool give_room_back(struct blocks *blocks, struct block *block, uint64_t offset) {
    HOLD(&blocks->lock);
    struct extent *used = block->used.items;
    size_t index = COUNT_LEADING(i, block->used.count, used[i].start < offset);
    block->used_bytes -= used[index].end - used[index].start;
    memmove(used + index, used + index + 1, (--block->used.count - index) * sizeof(*used));
    if (block->used.count == 0)
        DL_DELETE(blocks->pooled, block);
    return block->used.count == 0;
}

void placement_cleanup(struct kiln_gpu *gpu, struct placement *placement) {
    struct block *block = placement->block;
    gpu->vk.DestroyBuffer(gpu->vk.device, placement->buffer, NULL);
    if (block && (!block->is_pooled || give_room_back(&gpu->blocks, block, placement->offset)))
        block_free(gpu, block);
    *placement = (struct placement){0};
}

static int maintain(struct kiln_gpu *gpu, const struct placement *placement, uint64_t offset,
                    uint64_t size, PFN_vkFlushMappedMemoryRanges operation) {
    if (placement->block->is_coherent)
        return 0;
    uint64_t atom = gpu->adapter.limits.nonCoherentAtomSize;
    uint64_t start = offset / atom * atom;
    VkMappedMemoryRange range = {VK_TYPE(MAPPED_MEMORY_RANGE), .memory = placement->block->memory,
                                 .offset = placement->offset + start,
                                 .size = round_up(offset + size, atom) - start};
    counter_add(&gpu->books->stats.cache_maintenance_bytes, range.size);
    return runtime_result(gpu, operation(gpu->vk.device, 1, &range), "maintain the host's cache");
}

int placement_flush(struct kiln_gpu *gpu, const struct placement *placement, uint64_t offset,
                    uint64_t size) {
    return maintain(gpu, placement, offset, size, gpu->vk.FlushMappedMemoryRanges);
}

int placement_invalidate(struct kiln_gpu *gpu, const struct placement *placement, uint64_t offset,
                         uint64_t size) {
    return maintain(gpu, placement, offset, size, gpu->vk.InvalidateMappedMemoryRanges);
}
