/* Between a view and bytes that come or go in pieces. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/clock.h"
#include "services/gpu/core/result.h"

/* How long a stream waits for work in flight. */
#define STREAM_PATIENCE_NS (60 * NS_PER_SECOND)

/* The memory that a stream takes. */
static inline size_t stream_batch_bytes(uint64_t size) {
    return size < 8 << 20 ? size : 8 << 20;
}

/* Set the first three. AUTO(inflow) releases one. */
struct inflow {
    struct kiln_gpu_view view;
    uint64_t timeout_ns;
    struct error *err;
    uint64_t size; /* so far */
    struct buffer batch;
};
/* Takes a struct inflow. */
span_sink inflow_add;
int inflow_flush(struct inflow *inflow);
void inflow_cleanup(struct inflow *inflow);

/* In pieces that fit any client's limit on a message. The view may be empty. */
int outflow_run(struct kiln_gpu_view view, uint64_t timeout_ns, span_sink *sink, void *context,
                struct error *err);
