/* Transfers between ordinary memory and buffers that the host cannot map. They go through a ring of
 * chunks: the host copies one while the device copies the others. */
#pragma once

#include "services/gpu/runtime/memory.h"
#include "services/gpu/runtime/recording.h"

enum {
    RING_CHUNK_COUNT = 4,
};

/* It serves one transfer at a time, and gets its memory for the first. */
struct ring {
    pthread_mutex_t lock;
    struct placement placement;
    uint64_t chunk_bytes;
    struct recording chunks[RING_CHUNK_COUNT];
};
void ring_cleanup(struct kiln_gpu *gpu, struct ring *ring);

/* The view has been checked. */
int staging_transfer(struct kiln_gpu_view view, enum kiln_gpu_access access, void *data,
                     uint64_t timeout_ns);
/* Of a buffer that nobody else knows yet. */
int staging_zero(struct kiln_gpu_buffer *buffer);
