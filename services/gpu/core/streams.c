#include "services/gpu/core/streams.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    PIECE_BYTES = 1 << 20,
};

int inflow_flush(struct inflow *inflow) {
    size_t size = MOVE_LEAVING(inflow->batch.size, 0);
    struct kiln_gpu_view target = {inflow->view.buffer, inflow->view.offset + inflow->size - size,
                                   size};
    return size ? gpu_result(kiln_gpu_write(target, inflow->batch.data, inflow->timeout_ns),
                             inflow->err)
                : 0;
}

int inflow_add(void *context, struct span piece) {
    struct inflow *inflow = context;
    if (piece.size > inflow->view.size - inflow->size)
        return error_set(inflow->err, -ERANGE, "more than the expected %" PRIu64 " bytes came",
                         inflow->view.size);
    size_t capacity = stream_batch_bytes(inflow->view.size);
    int r = 0;
    for (struct cursor rest = cursor_over(piece); rest.rest.size && r == 0;) {
        if (!buffer_reserve(&inflow->batch, capacity - inflow->batch.size))
            return -ENOMEM;
        struct span part = cursor_take(&rest, MIN(rest.rest.size, capacity - inflow->batch.size));
        buffer_append(&inflow->batch, part.data, part.size);
        inflow->size += part.size;
        if (inflow->batch.size == capacity)
            r = inflow_flush(inflow);
    }
    return r;
}

void inflow_cleanup(struct inflow *inflow) {
    buffer_cleanup(&inflow->batch);
}

int outflow_run(struct kiln_gpu_view view, uint64_t timeout_ns, span_sink *sink, void *context,
                struct error *err) {
    size_t capacity = stream_batch_bytes(view.size);
    AUTO(memory) uint8_t *batch = malloc(capacity ?: 1);
    int r = batch ? 0 : -ENOMEM;
    for (uint64_t offset = 0; offset < view.size && r >= 0; offset += capacity) {
        struct kiln_gpu_view part = {view.buffer, view.offset + offset,
                                     MIN(capacity, view.size - offset)};
        r = gpu_result(kiln_gpu_read(part, batch, timeout_ns), err);
        for (size_t at = 0; at < part.size && r >= 0; at += PIECE_BYTES)
            r = sink(context, (struct span){batch + at, MIN(PIECE_BYTES, part.size - at)});
    }
    return r;
}
