/* Pinned copies through CUDA, which is loaded if it is there: by the runtime's cudaMemcpyAsync, or
 * on a machine with only the driver by cuMemcpyAsync, on which that rests. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "services/gpu/bench/bench.h"
#include "services/gpu/runtime/adapter.h"

/* cudaMemcpyKind */
enum {
    TO_DEVICE = 1,
    TO_HOST,
};

struct cuda {
    void *driver;
    void *runtime; /* NULL if it is not installed */
    void *host;
    void *device;
};

struct cuda_copy {
    const struct cuda *cuda;
    int kind;
};

/* Every function of both returns 0 for success. */
#define CALL(library, name, types, ...)                                      \
    ({                                                                       \
        int(*function) types = dlsym(library, name);                         \
        int code = function ? function(__VA_ARGS__) : -1;                    \
        must(code ? fail(-EIO, "CUDA's %s failed with %d", name, code) : 0); \
    })

/* CUDA's number for the device that has this UUID, or -1. */
static int find_device(void *driver, const char *uuid) {
    int (*init)(unsigned) = dlsym(driver, "cuInit");
    int count = 0;
    if (init && init(0) == 0)
        CALL(driver, "cuDeviceGetCount", (int *), &count);
    for (int i = 0; i < count; i++) {
        int device = 0;
        uint8_t bytes[VK_UUID_SIZE] = {0};
        char text[40];
        CALL(driver, "cuDeviceGet", (int *, int), &device, i);
        CALL(driver, "cuDeviceGetUuid", (uint8_t *, int), bytes, device);
        adapter_format_uuid(bytes, text);
        if (strcmp(text, uuid) == 0)
            return device;
    }
    return -1;
}

static void *open_runtime(void) {
    static const char *const names[] = {"libcudart.so", "libcudart.so.13", "libcudart.so.12",
                                        "libcudart.so.11.0"};
    void *runtime = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(names) && !runtime; i++)
        runtime = dlopen(names[i], RTLD_NOW);
    return runtime;
}

static void run(void *context) {
    const struct cuda_copy *copy = context;
    const struct cuda *cuda = copy->cuda;
    void *to = copy->kind == TO_DEVICE ? cuda->device : cuda->host;
    void *from = copy->kind == TO_DEVICE ? cuda->host : cuda->device;
    if (cuda->runtime)
        CALL(cuda->runtime, "cudaMemcpyAsync", (void *, void *, size_t, int, void *), to, from,
             LARGE_BYTES, copy->kind, NULL);
    else
        CALL(cuda->driver, "cuMemcpyAsync", (void *, void *, size_t, void *), to, from, LARGE_BYTES,
             NULL);
    CALL(cuda->driver, "cuStreamSynchronize", (void *), NULL);
}

void bench_cuda(struct bench *bench, struct kiln_gpu_graph *upload,
                struct kiln_gpu_graph *download) {
    struct cuda cuda = {.driver = dlopen("libcuda.so.1", RTLD_NOW)};
    int device = cuda.driver ? find_device(cuda.driver, kiln_gpu_device_of(bench->gpu)->uuid) : -1;
    if (device < 0) {
        puts("  skipped the comparison with CUDA, which this device does not have");
        return;
    }
    /* The runtime takes the context that is current. */
    void *context = NULL;
    CALL(cuda.driver, "cuDevicePrimaryCtxRetain", (void **, int), &context, device);
    CALL(cuda.driver, "cuCtxSetCurrent", (void *), context);
    CALL(cuda.driver, "cuMemAllocHost_v2", (void **, size_t), &cuda.host, LARGE_BYTES);
    CALL(cuda.driver, "cuMemAlloc_v2", (void **, size_t), &cuda.device, LARGE_BYTES);
    if (cuda.host)
        memcpy(cuda.host, bench->bytes, LARGE_BYTES);
    cuda.runtime = open_runtime();
    for (int kind = TO_DEVICE; kind <= TO_HOST; kind++)
        bench_report(
            bench, kind == TO_DEVICE ? "upload" : "download",
            cuda.runtime ? "cudaMemcpyAsync" : "cuMemcpyAsync",
            bench_compare(bench, (struct contender){replay, kind == TO_DEVICE ? upload : download},
                          (struct contender){run, &(struct cuda_copy){&cuda, kind}}, 1),
            0.9);
    CALL(cuda.driver, "cuMemFree_v2", (void *), cuda.device);
    CALL(cuda.driver, "cuMemFreeHost", (void *), cuda.host);
}
