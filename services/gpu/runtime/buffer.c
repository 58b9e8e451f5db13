#include "services/gpu/runtime/buffer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "libs/base/text.h"
#include "services/gpu/runtime/quota.h"
#include "services/gpu/runtime/sharing.h"

int buffer_start(struct kiln_gpu *gpu, uint64_t size, enum kiln_gpu_memory memory,
                 struct kiln_gpu_buffer **ret) {
    int r = runtime_check(gpu);
    if (r < 0)
        return r;
    if (size == 0)
        return fail(-EINVAL, "a buffer has at least one byte");
    if (size > gpu->adapter.info.max_buffer_bytes)
        return fail(-EFBIG, "a buffer of %s is larger than the device's limit of %s",
                    quantity_of_bytes(size).text,
                    quantity_of_bytes(gpu->adapter.info.max_buffer_bytes).text);
    struct kiln_gpu_buffer *buffer = malloc(sizeof(*buffer));
    if (!buffer)
        return fail_for_memory();
    *buffer = (struct kiln_gpu_buffer){kiln_gpu_retain(gpu), 1, size, memory, .memfd = -1};
    *ret = buffer;
    return 0;
}

void buffer_finish(struct kiln_gpu_buffer *buffer, uint64_t *counter) {
    struct kiln_gpu_stats *stats = &buffer->gpu->books->stats;
    buffer->is_counted = true;
    counter_add(counter, 1);
    uint64_t live = __atomic_add_fetch(&stats->live_bytes, buffer->size, __ATOMIC_RELAXED);
    uint64_t peak = counter_read(&stats->peak_bytes);
    while (peak < live && !__atomic_compare_exchange_n(&stats->peak_bytes, &peak, live, true,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

/* With its padding, which a shader or an importer can reach. */
static int zero(struct kiln_gpu_buffer *buffer) {
    const struct placement *placement = &buffer->placement;
    if (buffer->memfd >= 0)
        return 0;
    if (!buffer->data)
        return staging_zero(buffer);
    memset(buffer->data, 0, placement->size);
    return placement_flush(buffer->gpu, placement, 0, placement->size);
}

static int place(struct kiln_gpu_buffer *buffer, const struct memory_order *order) {
    int r = placement_create(buffer->gpu, &buffer->placement, buffer->size, 0)
                ?: placement_bind(buffer->gpu, &buffer->placement, order);
    if (r == 0)
        buffer->data = placement_data(&buffer->placement);
    return r;
}

int kiln_gpu_buffer_new(struct kiln_gpu *gpu, uint64_t size,
                        const struct kiln_gpu_buffer_options *options,
                        struct kiln_gpu_buffer **ret) {
    static const struct kiln_gpu_buffer_options defaults;
    options = options ?: &defaults;
    bool is_shared = options->memory == KILN_GPU_MEMORY_SHARED;
    if ((unsigned)options->memory > KILN_GPU_MEMORY_SHARED)
        return fail(-EINVAL, "there is no kind of memory with the number %d", options->memory);
    if (options->sharing && !is_shared)
        return fail(-EINVAL, "only a shared buffer has a way of sharing");
    struct memory_order order = {.quota = options->quota,
                                 .is_for_host = options->memory == KILN_GPU_MEMORY_HOST,
                                 .is_dedicated = options->is_dedicated};
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = NULL;
    int r = check_reserved(options) ?: quota_resolve(gpu->books->budget, &order.quota);
    if (r < 0 || (r = buffer_start(gpu, size, options->memory, &buffer)) < 0)
        return r;
    r = is_shared ? sharing_allocate(buffer, options->sharing, order.quota) : place(buffer, &order);
    if (r < 0 || (r = zero(buffer)) < 0)
        return r;
    buffer_finish(buffer, &gpu->books->stats.allocations);
    *ret = MOVE(buffer);
    return 0;
}

struct kiln_gpu_buffer *kiln_gpu_buffer_retain(struct kiln_gpu_buffer *buffer) {
    reference_take(&buffer->reference_count);
    return buffer;
}

void kiln_gpu_buffer_release(struct kiln_gpu_buffer *buffer) {
    if (!buffer || reference_drop(&buffer->reference_count) > 0)
        return;
    struct kiln_gpu *gpu = buffer->gpu;
    /* Before the budget has the room again, so that the peak never exceeds it. */
    if (buffer->is_counted)
        counter_add(&gpu->books->stats.live_bytes, -buffer->size);
    placement_cleanup(gpu, &buffer->placement);
    if (buffer->mapped_bytes)
        munmap(buffer->data, buffer->mapped_bytes);
    fd_cleanup(&buffer->memfd);
    if (buffer->sharing)
        (void)reference_drop(&gpu->blocks.shared_count);
    free(buffer);
    kiln_gpu_release(gpu);
}

int kiln_gpu_buffer_free(struct kiln_gpu_buffer *buffer) {
    if (buffer && scheduler_is_using(buffer->gpu, buffer))
        return fail(-EBUSY, "the buffer is in use by work in flight, or by a guard: "
                            "wait for that, or cancel it");
    kiln_gpu_buffer_release(buffer);
    return 0;
}

void kiln_gpu_buffer_seal(struct kiln_gpu_buffer *buffer) {
    __atomic_store_n(&buffer->is_sealed, true, __ATOMIC_RELAXED);
}

void kiln_gpu_buffer_describe(const struct kiln_gpu_buffer *buffer,
                              struct kiln_gpu_buffer_info *ret) {
    *ret = (struct kiln_gpu_buffer_info){
        .size = buffer->size,
        .block_bytes = buffer->placement.block->size,
        .memory = buffer->memory,
        .sharing = buffer->sharing,
        .reference_count = __atomic_load_n(&buffer->reference_count, __ATOMIC_ACQUIRE),
        .is_host_visible = buffer->data != NULL,
        .is_sealed = __atomic_load_n(&buffer->is_sealed, __ATOMIC_RELAXED),
    };
}

static int check_range(uint64_t offset, uint64_t size, const char *whole, uint64_t whole_size) {
    if (offset > whole_size || size > whole_size - offset)
        return fail(-ERANGE,
                    "%" PRIu64 " bytes at the offset %" PRIu64
                    " are out of range for a %s of %" PRIu64 " bytes",
                    size, offset, whole, whole_size);
    return size ? 0 : fail(-ERANGE, "the view is empty");
}

int view_check(struct kiln_gpu_view view, const struct kiln_gpu *gpu, enum kiln_gpu_access access) {
    if (!view.buffer)
        return fail(-EINVAL, "the view has no buffer");
    if (gpu && view.buffer->gpu != gpu)
        return fail(-EINVAL, "the buffer is of another runtime");
    if (access != KILN_GPU_READ && __atomic_load_n(&view.buffer->is_sealed, __ATOMIC_RELAXED))
        return fail(-EPERM, "the buffer is read-only");
    return check_range(view.offset, view.size, "buffer", view.buffer->size);
}

struct kiln_gpu_view kiln_gpu_view_of(struct kiln_gpu_buffer *buffer) {
    return (struct kiln_gpu_view){buffer, 0, buffer ? buffer->size : 0};
}

int kiln_gpu_view_slice(struct kiln_gpu_view view, uint64_t offset, uint64_t size,
                        struct kiln_gpu_view *ret) {
    int r = view_check(view, NULL, KILN_GPU_READ);
    if (r == 0)
        r = check_range(offset, size, view.size == view.buffer->size ? "buffer" : "view",
                        view.size);
    if (r == 0)
        *ret = (struct kiln_gpu_view){view.buffer, view.offset + offset, size};
    return r;
}
