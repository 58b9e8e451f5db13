/* Bandwidth, and the cost of a submission. */
#include <stdio.h>
#include <string.h>

#include "services/gpu/bench/bench.h"
#include "services/gpu/bench/raw.h"

enum {
    SMALL_BYTES = 1024,
    SMALL_COUNT = 1000,
    /* So that no two small copies could be joined. */
    SMALL_STRIDE = 4096,
};

struct setting {
    struct bench *bench;
    struct kiln_gpu_buffer *host;
    struct kiln_gpu_buffer *device;
    struct raw raw;
    struct raw_copy raw_up;
    struct raw_copy raw_down;
    struct raw_copy raw_small[SMALL_COUNT];
    uint8_t *landing;
};

static struct kiln_gpu_graph *prepare(const struct setting *setting, enum kiln_gpu_node_kind kind,
                                      uint64_t size, size_t count) {
    static struct kiln_gpu_node nodes[SMALL_COUNT];
    bool is_up = kind == KILN_GPU_UPLOAD;
    for (size_t i = 0; i < count; i++)
        nodes[i] = (struct kiln_gpu_node){
            kind, .source = {is_up ? setting->host : setting->device, i * SMALL_STRIDE, size},
            .target = {is_up ? setting->device : setting->host, i * SMALL_STRIDE, size}};
    struct kiln_gpu_graph *graph = NULL;
    must(kiln_gpu_graph_prepare(setting->bench->gpu, nodes, count, NULL, &graph));
    return graph;
}

static void write_staged(void *context) {
    const struct setting *setting = context;
    must(
        kiln_gpu_write(kiln_gpu_view_of(setting->device), setting->bench->bytes, KILN_GPU_FOREVER));
}

static void read_staged(void *context) {
    const struct setting *setting = context;
    must(kiln_gpu_read(kiln_gpu_view_of(setting->device), setting->landing, KILN_GPU_FOREVER));
}

static void write_raw(void *context) {
    struct setting *setting = context;
    memcpy(setting->raw.mapped, setting->bench->bytes, LARGE_BYTES);
    raw_run(&setting->raw_up);
}

static void read_raw(void *context) {
    struct setting *setting = context;
    raw_run(&setting->raw_down);
    memcpy(setting->landing, setting->raw.mapped, LARGE_BYTES);
}

static void run_one_by_one(void *context) {
    struct setting *setting = context;
    for (size_t i = 0; i < SMALL_COUNT; i++)
        raw_run(&setting->raw_small[i]);
}

/* A copy that did nothing would be fast too. */
static void check_landing(const struct setting *setting) {
    if (memcmp(setting->landing, setting->bench->bytes, LARGE_BYTES) != 0)
        must(fail(-EIO, "the bytes that came back are wrong"));
    memset(setting->landing, 0, LARGE_BYTES);
}

static void compare(struct setting *setting, const char *what, struct contender kiln,
                    struct contender raw, unsigned repeat_count, double target) {
    bench_report(setting->bench, what, "raw Vulkan",
                 bench_compare(setting->bench, kiln, raw, repeat_count), target);
}

static void bench_large(struct setting *setting) {
    AUTO(kiln_gpu_graph)
    struct kiln_gpu_graph *up = prepare(setting, KILN_GPU_UPLOAD, LARGE_BYTES, 1);
    AUTO(kiln_gpu_graph)
    struct kiln_gpu_graph *down = prepare(setting, KILN_GPU_DOWNLOAD, LARGE_BYTES, 1);
    VkBufferCopy all = {.size = LARGE_BYTES};
    setting->raw_up = raw_record(&setting->raw, KILN_GPU_LANE_UPLOAD, all, 1);
    setting->raw_down = raw_record(&setting->raw, KILN_GPU_LANE_DOWNLOAD, all, 1);
    struct kiln_gpu_view host = kiln_gpu_view_of(setting->host);
    must(kiln_gpu_write(host, setting->bench->bytes, KILN_GPU_FOREVER));
    memcpy(setting->raw.mapped, setting->bench->bytes, LARGE_BYTES);

    puts("\n256 MiB");
    compare(setting, "upload", (struct contender){replay, up},
            (struct contender){raw_run, &setting->raw_up}, 1, 0.95);
    must(kiln_gpu_write(host, setting->landing, KILN_GPU_FOREVER));
    compare(setting, "download", (struct contender){replay, down},
            (struct contender){raw_run, &setting->raw_down}, 1, 0.95);
    must(kiln_gpu_read(host, setting->landing, KILN_GPU_FOREVER));
    check_landing(setting);
    compare(setting, "write from ordinary memory", (struct contender){write_staged, setting},
            (struct contender){write_raw, setting}, 1, 0.95);
    compare(setting, "read into ordinary memory", (struct contender){read_staged, setting},
            (struct contender){read_raw, setting}, 1, 0.95);
    check_landing(setting);
    read_staged(setting);
    check_landing(setting);
    bench_cuda(setting->bench, up, down);
}

static void bench_small(struct setting *setting) {
    AUTO(kiln_gpu_graph)
    struct kiln_gpu_graph *one = prepare(setting, KILN_GPU_UPLOAD, SMALL_BYTES, 1);
    AUTO(kiln_gpu_graph)
    struct kiln_gpu_graph *all = prepare(setting, KILN_GPU_UPLOAD, SMALL_BYTES, SMALL_COUNT);
    for (size_t i = 0; i < SMALL_COUNT; i++)
        setting->raw_small[i] =
            raw_record(&setting->raw, KILN_GPU_LANE_UPLOAD,
                       (VkBufferCopy){i * SMALL_STRIDE, i * SMALL_STRIDE, SMALL_BYTES}, 1);
    puts("\nCopies of 1 KiB");
    compare(setting, "a replay of one, and its wait", (struct contender){replay, one},
            (struct contender){raw_run, setting->raw_small}, 500, 1 / 1.25);
    bench_report(setting->bench, "1,000 in one graph", "one at a time, raw",
                 bench_compare(setting->bench, (struct contender){replay, all},
                               (struct contender){run_one_by_one, setting}, 1),
                 10);
}

void bench_copies(struct bench *bench) {
    AUTO(memory) struct setting *setting = calloc(1, sizeof(*setting));
    if (!setting || !(setting->landing = aligned_alloc(4096, LARGE_BYTES)))
        abort();
    memset(setting->landing, 0, LARGE_BYTES);
    setting->bench = bench;
    struct kiln_gpu_buffer_options host = {.memory = KILN_GPU_MEMORY_HOST};
    must(kiln_gpu_buffer_new(bench->gpu, LARGE_BYTES, &host, &setting->host));
    must(kiln_gpu_buffer_new(bench->gpu, LARGE_BYTES, NULL, &setting->device));
    raw_open(&setting->raw, kiln_gpu_device_of(bench->gpu)->uuid, LARGE_BYTES);
    bench_large(setting);
    bench_small(setting);
    raw_cleanup(&setting->raw);
    kiln_gpu_buffer_release(setting->host);
    kiln_gpu_buffer_release(setting->device);
    free(setting->landing);
}
