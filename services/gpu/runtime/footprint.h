/* The bytes that some work reads and writes. */
#pragma once

#include "services/gpu/runtime/failure.h"

struct touch {
    struct kiln_gpu_buffer *buffer;
    uint64_t start;
    uint64_t end;
    bool writes;
};

static inline struct touch touch_of(struct kiln_gpu_view view, bool writes) {
    struct touch touch = {view.buffer, view.offset, view.offset + view.size, writes};
    return touch;
}

/* Each list is in order, and its ranges are apart. It owns neither them nor their buffers. */
struct footprint {
    const struct touch *writes;
    size_t write_count;
    const struct touch *reads;
    size_t read_count;
};

/* Sorts and merges the touches in place. */
struct footprint footprint_of(struct touch *touches, size_t count);

bool footprints_conflict(const struct footprint *a, const struct footprint *b);
bool footprint_has(const struct footprint *footprint, const struct kiln_gpu_buffer *buffer);
