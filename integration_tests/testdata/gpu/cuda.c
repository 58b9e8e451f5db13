/* As much of CUDA as the benchmark calls. It checks the direction of each copy, and adds them up.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef UUID
#define UUID "0123456789abcdef"
#endif

static const char uuids[2][17] = {"another device's", UUID};
static void *device_memory;
static size_t moved[3];

int cuInit(unsigned flags) {
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 2;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return 0;
}

int cuDeviceGetUuid(char *uuid, int device) {
    memcpy(uuid, uuids[device], 16);
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    return device != 1;
}

int cuCtxSetCurrent(void *context) {
    return 0;
}

int cuMemAllocHost_v2(void **memory, size_t size) {
    return !(*memory = malloc(size));
}

int cuMemAlloc_v2(void **memory, size_t size) {
    return !(*memory = device_memory = malloc(size));
}

int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream) {
    moved[kind] += size;
    return (kind == 1 ? to : from) != device_memory;
}

int cuStreamSynchronize(void *stream) {
    return 0;
}

int cuMemFree_v2(void *memory) {
    return fprintf(stderr, "up %zu down %zu\n", moved[1], moved[2]) < 0;
}

int cuMemFreeHost(void *memory) {
    return 0;
}
