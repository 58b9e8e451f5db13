#include "services/gpu/runtime/sharing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "libs/base/file.h"
#include "services/gpu/runtime/quota.h"

static const char *const sharing_names[KILN_GPU_SHARING_COUNT] = {"any kind", "dma-buf",
                                                                  "opaque fds", "host memory"};

/* Each may hold a descriptor, and the process needs some for other things. */
static int count_shared(struct kiln_gpu_buffer *buffer) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (__atomic_add_fetch(&buffer->gpu->blocks.shared_count, 1, __ATOMIC_RELAXED) >
        limit.rlim_cur / 2)
        return fail(-EFBIG, "there can be %ju shared buffers at most, which is half of `ulimit -n`",
                    (uintmax_t)limit.rlim_cur / 2);
    return 0;
}

static int settle_sharing(struct kiln_gpu_buffer *buffer, enum kiln_gpu_sharing sharing) {
    const bool *supported = buffer->gpu->adapter.info.supports_sharing;
    if ((unsigned)sharing >= KILN_GPU_SHARING_COUNT)
        return fail(-EINVAL, "there is no way of sharing with the number %d", sharing);
    if (!supported[sharing])
        return fail(-ENOSYS, "the device does not share memory by %s", sharing_names[sharing]);
    while (sharing == KILN_GPU_SHARING_BEST || !supported[sharing])
        sharing++;
    buffer->sharing = sharing;
    return count_shared(buffer);
}

static uint64_t page_bytes(const struct kiln_gpu_buffer *buffer) {
    uint64_t page = (uint64_t)getpagesize();
    return buffer->sharing == KILN_GPU_SHARING_HOST_MEMORY
               ? MAX(page, buffer->gpu->adapter.host_import_alignment)
               : page;
}

/* An exporter and an importer come to the same size. */
static int create_spanning(struct kiln_gpu_buffer *buffer) {
    struct placement *placement = &buffer->placement;
    VkExternalMemoryHandleTypeFlags type = adapter_handle_type(buffer->sharing);
    int r =
        placement_create(buffer->gpu, placement, round_up(buffer->size, page_bytes(buffer)), type);
    if (r < 0 || placement->requirements.size == placement->size)
        return r;
    uint64_t size = round_up(placement->requirements.size, page_bytes(buffer));
    placement_cleanup(buffer->gpu, placement);
    return placement_create(buffer->gpu, placement, size, type);
}

static int bind_dedicated(struct kiln_gpu_buffer *buffer, struct kiln_gpu_quota *quota,
                          uint32_t type_bits, const void *chain) {
    VkMemoryDedicatedAllocateInfo dedicated = {VK_TYPE(MEMORY_DEDICATED_ALLOCATE_INFO),
                                               .pNext = chain, .buffer = buffer->placement.buffer};
    struct memory_order order = {quota, .is_dedicated = true, .type_bits = type_bits,
                                 .chain = &dedicated};
    return placement_bind(buffer->gpu, &buffer->placement, &order);
}

/* At an address as aligned as the driver wants, which may be more than a page. */
static int map_memfd(struct kiln_gpu_buffer *buffer, uint64_t size) {
    uint64_t alignment = page_bytes(buffer);
    uint8_t *area = mmap(NULL, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return fail_with_errno("map the shared memory");
    size_t lead = -(uintptr_t)area % alignment;
    if (lead)
        munmap(area, lead);
    munmap(area + lead + size, alignment - lead);
    buffer->data = area + lead;
    buffer->mapped_bytes = size;
    if (mmap(buffer->data, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, buffer->memfd,
             0) == MAP_FAILED)
        return fail_with_errno("map the shared memory");
    return 0;
}

static int bind_memfd(struct kiln_gpu_buffer *buffer, struct kiln_gpu_quota *quota) {
    struct kiln_gpu *gpu = buffer->gpu;
    uint64_t size = buffer->placement.requirements.size;
    /* Otherwise its other holder could end this process with SIGBUS. */
    fcntl(buffer->memfd, F_ADD_SEALS, F_SEAL_SHRINK);
    int seals = fcntl(buffer->memfd, F_GET_SEALS);
    struct stat status;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(buffer->memfd, &status) < 0)
        return fail(-EINVAL, "host memory must be a memfd that was made with MFD_ALLOW_SEALING");
    if ((uint64_t)status.st_size < size)
        return fail(-ERANGE, "the memfd has %jd bytes, and the buffer takes %" PRIu64,
                    (intmax_t)status.st_size, size);
    int r = map_memfd(buffer, size);
    if (r < 0)
        return r;
    VkImportMemoryHostPointerInfoEXT import = {VK_TYPE(IMPORT_MEMORY_HOST_POINTER_INFO_EXT),
                                               .handleType = adapter_handle_type(buffer->sharing),
                                               .pHostPointer = buffer->data};
    VkMemoryHostPointerPropertiesEXT properties = {VK_TYPE(MEMORY_HOST_POINTER_PROPERTIES_EXT)};
    r = runtime_result(gpu,
                       gpu->vk.GetMemoryHostPointerPropertiesEXT(gpu->vk.device, import.handleType,
                                                                 buffer->data, &properties),
                       "import host memory");
    /* Other processes map it too, and they flush nothing. */
    struct memory_order order = {
        quota, .is_dedicated = true, .type_bits = properties.memoryTypeBits,
        .required = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
        .chain = &import};
    return r ?: placement_bind(gpu, &buffer->placement, &order);
}

int sharing_allocate(struct kiln_gpu_buffer *buffer, enum kiln_gpu_sharing sharing,
                     struct kiln_gpu_quota *quota) {
    int r = settle_sharing(buffer, sharing) ?: create_spanning(buffer);
    if (r < 0)
        return r;
    if (buffer->sharing != KILN_GPU_SHARING_HOST_MEMORY)
        return bind_dedicated(
            buffer, quota, 0,
            &(VkExportMemoryAllocateInfo){VK_TYPE(EXPORT_MEMORY_ALLOCATE_INFO),
                                          .handleTypes = adapter_handle_type(buffer->sharing)});
    buffer->memfd = memfd_create("kiln-gpu", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (buffer->memfd < 0 ||
        ftruncate(buffer->memfd, (off_t)buffer->placement.requirements.size) < 0)
        return fail_with_errno("create shared memory");
    return bind_memfd(buffer, quota);
}

static int duplicate(int fd) {
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? fail_with_errno("copy the descriptor") : copy;
}

static int export_memory(const struct kiln_gpu_buffer *buffer) {
    struct kiln_gpu *gpu = buffer->gpu;
    VkMemoryGetFdInfoKHR info = {VK_TYPE(MEMORY_GET_FD_INFO_KHR),
                                 .memory = buffer->placement.block->memory,
                                 .handleType = adapter_handle_type(buffer->sharing)};
    int fd = -1;
    int r = runtime_result(gpu, gpu->vk.GetMemoryFdKHR(gpu->vk.device, &info, &fd),
                           "export the buffer");
    if (r == 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
        return fail(-ENOMEM, "export the buffer: the driver gave no descriptor");
    return r ?: fd;
}

int kiln_gpu_buffer_export(struct kiln_gpu_buffer *buffer, struct kiln_gpu_handle *ret,
                           int *ret_fd) {
    const struct kiln_gpu_device *device = &buffer->gpu->adapter.info;
    if (buffer->memory != KILN_GPU_MEMORY_SHARED)
        return fail(-EINVAL, "only a shared buffer can be exported");
    if (buffer->is_imported && buffer->memfd < 0)
        return fail(-EINVAL, "an imported buffer cannot be exported: pass its descriptor on");
    int fd = runtime_check(buffer->gpu)
                 ?: buffer->memfd >= 0 ? duplicate(buffer->memfd)
                                       : export_memory(buffer);
    if (fd < 0)
        return fd;
    *ret = (struct kiln_gpu_handle){buffer->sharing, buffer->placement.block->type, buffer->size,
                                    .allocation_bytes = buffer->placement.block->size};
    memcpy(ret->device_uuid, device->uuid, sizeof(ret->device_uuid));
    memcpy(ret->driver_uuid, device->driver_uuid, sizeof(ret->driver_uuid));
    *ret_fd = fd;
    return 0;
}

static int check_opaque(const struct kiln_gpu_buffer *buffer, const struct kiln_gpu_handle *handle,
                        uint32_t *ret_type_bits) {
    const struct kiln_gpu_device *device = &buffer->gpu->adapter.info;
    if (strncmp(handle->device_uuid, device->uuid, sizeof(device->uuid)) != 0 ||
        strncmp(handle->driver_uuid, device->driver_uuid, sizeof(device->driver_uuid)) != 0)
        return fail(-EINVAL, "the handle is of another device or driver than %s", device->name);
    if (handle->allocation_bytes != buffer->placement.requirements.size ||
        handle->memory_type >= buffer->gpu->adapter.memory.memoryTypeCount)
        return fail(-EINVAL, "the handle's sizes or memory type are not those of an export");
    *ret_type_bits = 1U << handle->memory_type;
    return 0;
}

static int check_dma_buf(const struct kiln_gpu_buffer *buffer, int fd, uint32_t *ret_type_bits) {
    struct kiln_gpu *gpu = buffer->gpu;
    uint64_t size = buffer->placement.requirements.size;
    off_t end = lseek(fd, 0, SEEK_END);
    if (end < 0 || (uint64_t)end < size)
        return fail(-ERANGE, "the descriptor is no dma-buf of %" PRIu64 " bytes or more", size);
    VkMemoryFdPropertiesKHR properties = {VK_TYPE(MEMORY_FD_PROPERTIES_KHR)};
    VkResult result = gpu->vk.GetMemoryFdPropertiesKHR(
        gpu->vk.device, adapter_handle_type(buffer->sharing), fd, &properties);
    *ret_type_bits = properties.memoryTypeBits;
    return runtime_result(gpu, result, "import the dma-buf");
}

static int bind_import(struct kiln_gpu_buffer *buffer, const struct kiln_gpu_handle *handle, int fd,
                       struct kiln_gpu_quota *quota) {
    uint32_t type_bits = 0;
    struct stat given;
    if (fstat(fd, &given) < 0)
        return fail_with_errno("import the descriptor");
    /* A driver that reads from a pipe or a socket would wait for good. */
    if (S_ISFIFO(given.st_mode) || S_ISSOCK(given.st_mode))
        return fail(-EINVAL, "the descriptor is not one of memory");
    int r = buffer->sharing == KILN_GPU_SHARING_OPAQUE_FD ? check_opaque(buffer, handle, &type_bits)
                                                          : check_dma_buf(buffer, fd, &type_bits);
    int copy = r ?: duplicate(fd);
    if (copy < 0)
        return copy;
    r = bind_dedicated(
        buffer, quota, type_bits,
        &(VkImportMemoryFdInfoKHR){VK_TYPE(IMPORT_MEMORY_FD_INFO_KHR), .fd = copy,
                                   .handleType = adapter_handle_type(buffer->sharing)});
    /* The driver owns the copy after a success, but Mesa closes it after a failure too. */
    struct stat left;
    if (!buffer->placement.block && fstat(copy, &left) == 0 && file_is_same(&given, &left))
        close(copy);
    return r;
}

int kiln_gpu_buffer_import(struct kiln_gpu *gpu, const struct kiln_gpu_handle *handle, int fd,
                           struct kiln_gpu_quota *quota, struct kiln_gpu_buffer **ret) {
    if (handle->sharing == KILN_GPU_SHARING_BEST)
        return fail(-EINVAL, "the handle does not say how it is shared");
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = NULL;
    int r = quota_resolve(gpu->books->budget, &quota)
                ?: buffer_start(gpu, handle->size, KILN_GPU_MEMORY_SHARED, &buffer);
    if (!buffer || (r = settle_sharing(buffer, handle->sharing) ?: create_spanning(buffer)) < 0)
        return r;
    buffer->is_imported = true;
    if (buffer->sharing != KILN_GPU_SHARING_HOST_MEMORY)
        r = bind_import(buffer, handle, fd, quota);
    else if ((r = buffer->memfd = duplicate(fd)) >= 0)
        r = bind_memfd(buffer, quota);
    if (r < 0)
        return r;
    buffer_finish(buffer, &gpu->books->stats.imports);
    *ret = MOVE(buffer);
    return 0;
}

void sharing_probe(struct kiln_gpu *gpu) {
    bool *supported = gpu->adapter.info.supports_sharing;
    supported[KILN_GPU_SHARING_BEST] = false;
    for (int sharing = KILN_GPU_SHARING_BEST + 1; sharing < KILN_GPU_SHARING_COUNT; sharing++) {
        AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = NULL;
        AUTO(fd) int fd = -1;
        supported[sharing] = supported[sharing] &&
                             buffer_start(gpu, 1, KILN_GPU_MEMORY_SHARED, &buffer) == 0 &&
                             sharing_allocate(buffer, sharing, NULL) == 0 &&
                             kiln_gpu_buffer_export(buffer, &(struct kiln_gpu_handle){0}, &fd) == 0;
        supported[KILN_GPU_SHARING_BEST] |= supported[sharing];
    }
}
