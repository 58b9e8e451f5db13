#include "libs/base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"

int mapping_of_fd(int fd, struct mapping *ret) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return negative_errno();
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
    size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (data == MAP_FAILED)
        return negative_errno();
    *ret = (struct mapping){{data, size}};
    return 0;
}

int mapping_of_path(const char *path, struct mapping *ret) {
    AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? negative_errno() : mapping_of_fd(fd, ret);
}

void mapping_cleanup(struct mapping *mapping) {
    if (mapping->bytes.size > 0)
        munmap((void *)mapping->bytes.data, mapping->bytes.size);
    *mapping = (struct mapping){0};
}
