/* Blocks of device memory, and the Vulkan buffers that are placed in them. Safe for any thread.
 *
 * Each buffer has a Vulkan buffer of its own, also within a block, because robust access keeps a
 * stray shader only within the Vulkan buffer. */
#pragma once

#include <pthread.h>

#include "libs/base/vector.h"
#include "services/gpu/runtime/vulkan.h"

enum {
    /* Of offsets and sizes in a block. No device has a larger atom of non-coherent memory, so a
     * flush never reaches into a neighbour. */
    MEMORY_GRAIN_BYTES = 256,
};

struct block {
    struct block *prev, *next;
    struct kiln_gpu_quota *quota; /* NULL for the runtime's own */
    VkDeviceMemory memory;
    uint64_t size;
    uint32_t type;
    uint8_t *mapped; /* NULL unless it is for the host */
    bool is_coherent;
    bool is_pooled;
    uint64_t used_bytes;
    VECTOR(struct extent {
        uint64_t start;
        uint64_t end;
    })
    used; /* in order */
};

struct blocks {
    pthread_mutex_t lock;
    struct block *pooled;
    uint32_t count; /* with the dedicated ones */
    uint32_t shared_count;
};

/* A Vulkan buffer and its memory. Zero is an empty one. */
struct placement {
    VkBuffer buffer;
    uint64_t size; /* of the Vulkan buffer */
    VkMemoryRequirements requirements;
    struct block *block;
    uint64_t offset;
};

/* The first step. `handle_type` is 0 unless it is to be shared. */
int placement_create(struct kiln_gpu *gpu, struct placement *placement, uint64_t size,
                     VkExternalMemoryHandleTypeFlags handle_type);

struct memory_order {
    struct kiln_gpu_quota *quota;
    bool is_for_host;
    bool is_dedicated;
    /* For a dedicated block: */
    uint32_t type_bits;             /* 0 for any */
    VkMemoryPropertyFlags required; /* beyond those of `is_for_host` */
    const void *chain;              /* for VkMemoryAllocateInfo */
};
/* The second. The memory holds whatever was there before. */
int placement_bind(struct kiln_gpu *gpu, struct placement *placement,
                   const struct memory_order *order);
void placement_cleanup(struct kiln_gpu *gpu, struct placement *placement);

static inline uint8_t *placement_data(const struct placement *placement) {
    return placement->block->mapped ? placement->block->mapped + placement->offset : NULL;
}

/* After the host has written, and before it reads. They do nothing for coherent memory. */
int placement_flush(struct kiln_gpu *gpu, const struct placement *placement, uint64_t offset,
                    uint64_t size);
int placement_invalidate(struct kiln_gpu *gpu, const struct placement *placement, uint64_t offset,
                         uint64_t size);
