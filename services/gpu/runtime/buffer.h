#pragma once

#include "services/gpu/runtime/runtime.h"

struct kiln_gpu_buffer {
    struct kiln_gpu *gpu;
    uint32_t reference_count;
    uint64_t size;
    enum kiln_gpu_memory memory;
    enum kiln_gpu_sharing sharing; /* KILN_GPU_SHARING_BEST unless it is shared */
    bool is_sealed;
    bool is_imported;
    bool is_counted;
    struct placement placement;
    uint8_t *data; /* NULL unless it is host-visible */
    /* Of one that is shared as host memory. */
    int memfd;
    uint64_t mapped_bytes;
};

/* A buffer that has no memory yet, and counts for nothing. */
int buffer_start(struct kiln_gpu *gpu, uint64_t size, enum kiln_gpu_memory memory,
                 struct kiln_gpu_buffer **ret);
/* Adds it to the live bytes, and one to `counter`. */
void buffer_finish(struct kiln_gpu_buffer *buffer, uint64_t *counter);

/* `gpu` is NULL where any runtime will do. */
int view_check(struct kiln_gpu_view view, const struct kiln_gpu *gpu, enum kiln_gpu_access access);
