/* The host's access to buffers. */
#include <string.h>

#include "services/gpu/runtime/buffer.h"

struct kiln_gpu_guard {
    struct kiln_gpu_view view;
    struct turn turn;
};

int kiln_gpu_guard_take(struct kiln_gpu_view view, enum kiln_gpu_access access, uint64_t timeout_ns,
                        struct kiln_gpu_guard **ret) {
    int r = view_check(view, NULL, access);
    if (r < 0)
        return r;
    struct kiln_gpu_buffer *buffer = view.buffer;
    if (!buffer->data)
        return fail(-EINVAL, "the buffer is not host-visible: use kiln_gpu_read or kiln_gpu_write");
    AUTO(memory) struct kiln_gpu_guard *guard = malloc(sizeof(*guard));
    if (!guard)
        return fail_for_memory();
    /* All of the buffer, since a flush covers whole atoms, and so bytes beside the view. For that
     * reason a writer invalidates too. */
    r = turn_begin(buffer->gpu, &guard->turn,
                   touch_of(kiln_gpu_view_of(buffer), access != KILN_GPU_READ), timeout_ns);
    if (r < 0)
        return r;
    r = placement_invalidate(buffer->gpu, &buffer->placement, view.offset, view.size);
    if (r < 0) {
        turn_end(buffer->gpu, &guard->turn);
        return r;
    }
    guard->view = view;
    kiln_gpu_buffer_retain(buffer);
    *ret = MOVE(guard);
    return 0;
}

void *kiln_gpu_guard_data(const struct kiln_gpu_guard *guard) {
    return guard->view.buffer->data + guard->view.offset;
}

static int release(struct kiln_gpu_guard *guard) {
    struct kiln_gpu_view view = guard->view;
    struct kiln_gpu *gpu = view.buffer->gpu;
    int r = guard->turn.touch.writes
                ? placement_flush(gpu, &view.buffer->placement, view.offset, view.size)
                : 0;
    turn_end(gpu, &guard->turn);
    kiln_gpu_buffer_release(view.buffer);
    free(guard);
    return r;
}

void kiln_gpu_guard_release(struct kiln_gpu_guard *guard) {
    if (guard)
        release(guard);
}

static int transfer(struct kiln_gpu_view view, enum kiln_gpu_access access, void *data,
                    uint64_t timeout_ns) {
    int r = view_check(view, NULL, access);
    if (r < 0 || !view.buffer->data)
        return r ?: staging_transfer(view, access, data, timeout_ns);
    struct kiln_gpu_guard *guard = NULL;
    r = kiln_gpu_guard_take(view, access, timeout_ns, &guard);
    if (!guard)
        return r;
    if (access == KILN_GPU_WRITE)
        memcpy(kiln_gpu_guard_data(guard), data, view.size);
    else
        memcpy(data, kiln_gpu_guard_data(guard), view.size);
    return release(guard);
}

int kiln_gpu_write(struct kiln_gpu_view target, const void *data, uint64_t timeout_ns) {
    return transfer(target, KILN_GPU_WRITE, (void *)data, timeout_ns);
}

int kiln_gpu_read(struct kiln_gpu_view source, void *data, uint64_t timeout_ns) {
    return transfer(source, KILN_GPU_READ, data, timeout_ns);
}
