#include "services/gpu/runtime/runtime.h"

#include "services/gpu/runtime/quota.h"
#include "services/gpu/runtime/sharing.h"

enum {
    DEFAULT_STAGING_BYTES = 32 << 20,
    DEFAULT_TRACE_EVENT_COUNT = 1 << 16,
    MAX_TRACE_EVENT_COUNT = 1 << 24,
};

static void books_release(struct books *books) {
    if (!books || reference_drop(&books->reference_count) > 0)
        return;
    kiln_gpu_quota_release(books->budget);
    trace_free(books->trace);
    free(books);
}

static int open_books(struct kiln_gpu *gpu, const struct kiln_gpu_options *options) {
    struct books *books = gpu->books = calloc(1, sizeof(*books));
    if (!books)
        return fail_for_memory();
    books->reference_count = 1;
    return quota_new_budget(options->budget_bytes ?: gpu->adapter.info.memory_bytes / 10 * 9,
                            &books->budget)
               ?: trace_new(options->trace_event_count ?: DEFAULT_TRACE_EVENT_COUNT, &books->trace);
}

/* `books` is NULL for new ones. */
static int open_runtime(const struct kiln_gpu_options *options, struct books *books,
                        struct kiln_gpu **ret) {
    struct kiln_gpu *gpu = malloc(sizeof(*gpu));
    if (!gpu)
        return fail_for_memory();
    *gpu = (struct kiln_gpu){
        .reference_count = 1,
        .staging_bytes = options->staging_bytes ?: DEFAULT_STAGING_BYTES,
        .vk = {.log = options->log, .log_context = options->log_context},
        .books = books,
        .blocks = {.lock = PTHREAD_MUTEX_INITIALIZER},
        .scheduler = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER},
        .rings = {{.lock = PTHREAD_MUTEX_INITIALIZER}, {.lock = PTHREAD_MUTEX_INITIALIZER}},
    };
    if (books)
        reference_take(&books->reference_count);
    int r = vulkan_open(&gpu->vk);
    if (r < 0 || (r = adapter_choose(&gpu->vk, options->device, &gpu->adapter)) < 0 ||
        (r = adapter_create_device(&gpu->adapter, &gpu->vk)) < 0 ||
        (!books && (r = open_books(gpu, options)) < 0)) {
        kiln_gpu_release(gpu);
        return r;
    }
    sharing_probe(gpu);
    *ret = gpu;
    return 0;
}

int kiln_gpu_open(const struct kiln_gpu_options *options, struct kiln_gpu **ret) {
    static const struct kiln_gpu_options defaults;
    options = options ?: &defaults;
    if (options->trace_event_count > MAX_TRACE_EVENT_COUNT)
        return fail(-EFBIG, "the trace can keep %d events at most", MAX_TRACE_EVENT_COUNT);
    if (options->staging_bytes > 1 << 30)
        return fail(-EFBIG, "a staging ring has 1 GiB at most");
    return check_reserved(options) ?: open_runtime(options, NULL, ret);
}

int kiln_gpu_reopen(struct kiln_gpu *old, struct kiln_gpu **ret) {
    struct kiln_gpu_options options = {.device = old->adapter.info.uuid,
                                       .staging_bytes = old->staging_bytes,
                                       .log = old->vk.log,
                                       .log_context = old->vk.log_context};
    return open_runtime(&options, old->books, ret);
}

void kiln_gpu_close(struct kiln_gpu *gpu) {
    if (!gpu)
        return;
    scheduler_close(gpu);
    kiln_gpu_release(gpu);
}

struct kiln_gpu *kiln_gpu_retain(struct kiln_gpu *gpu) {
    reference_take(&gpu->reference_count);
    return gpu;
}

void kiln_gpu_release(struct kiln_gpu *gpu) {
    if (!gpu || reference_drop(&gpu->reference_count) > 0)
        return;
    if (gpu->vk.device) {
        gpu->vk.DeviceWaitIdle(gpu->vk.device);
        for (size_t i = 0; i < ARRAY_SIZE(gpu->rings); i++)
            ring_cleanup(gpu, &gpu->rings[i]);
        scheduler_cleanup(gpu);
    }
    vulkan_cleanup(&gpu->vk);
    books_release(gpu->books);
    free(gpu);
}

const struct kiln_gpu_device *kiln_gpu_device_of(const struct kiln_gpu *gpu) {
    return &gpu->adapter.info;
}

bool kiln_gpu_is_lost(const struct kiln_gpu *gpu) {
    return __atomic_load_n(&gpu->is_lost, __ATOMIC_ACQUIRE);
}

int runtime_check(const struct kiln_gpu *gpu) {
    if (kiln_gpu_is_lost(gpu))
        return fail(-ENODEV, "the device is lost");
    if (__atomic_load_n(&gpu->is_closed, __ATOMIC_ACQUIRE))
        return fail(-ENODEV, "the runtime is closed");
    return 0;
}

int runtime_result(struct kiln_gpu *gpu, VkResult result, const char *what) {
    if (result == VK_ERROR_DEVICE_LOST)
        scheduler_lose_device(gpu);
    return vulkan_check(result, what);
}

void runtime_count_copy(struct kiln_gpu *gpu, enum kiln_gpu_lane lane, uint64_t bytes) {
    struct kiln_gpu_stats *stats = &gpu->books->stats;
    counter_add(lane == KILN_GPU_LANE_UPLOAD     ? &stats->uploaded_bytes
                : lane == KILN_GPU_LANE_DOWNLOAD ? &stats->downloaded_bytes
                                                 : &stats->device_copied_bytes,
                bytes);
}

void kiln_gpu_read_stats(const struct kiln_gpu *gpu, struct kiln_gpu_stats *ret) {
    const struct kiln_gpu_stats *stats = &gpu->books->stats;
    *ret = (struct kiln_gpu_stats){0};
    /* In this order, so that no reader sees more ends than starts. */
    ret->completions = __atomic_load_n(&stats->completions, __ATOMIC_ACQUIRE);
    ret->submissions = counter_read(&stats->submissions);
    ret->native_graphs_prepared = counter_read(&stats->native_graphs_prepared);
    ret->copy_streams_created = counter_read(&stats->copy_streams_created);
    ret->allocations = counter_read(&stats->allocations);
    ret->imports = counter_read(&stats->imports);
    ret->uploaded_bytes = counter_read(&stats->uploaded_bytes);
    ret->downloaded_bytes = counter_read(&stats->downloaded_bytes);
    ret->device_copied_bytes = counter_read(&stats->device_copied_bytes);
    ret->copied_bytes = ret->uploaded_bytes + ret->downloaded_bytes + ret->device_copied_bytes;
    ret->cache_maintenance_bytes = counter_read(&stats->cache_maintenance_bytes);
    ret->live_bytes = counter_read(&stats->live_bytes);
    uint64_t peak_bytes = counter_read(&stats->peak_bytes);
    ret->peak_bytes = peak_bytes > ret->live_bytes ? peak_bytes : ret->live_bytes;
}
