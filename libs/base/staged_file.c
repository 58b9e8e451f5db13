#include "libs/base/staged_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/text.h"

int staged_file_open(struct staged_file *file, int dir_fd, const char *staging, mode_t mode) {
    int r;
    do {
        r = path_format(file->path, "%s/.kiln-%" PRIx64, staging, (uint64_t)clock_monotonic_ns());
        if (r < 0)
            break;
        file->fd = openat(dir_fd, file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        r = file->fd < 0 ? negative_errno() : 0;
    } while (r == -EEXIST);
    file->dir_fd = dir_fd;
    if (r < 0)
        file->path[0] = '\0';
    return r;
}

int staged_file_commit(struct staged_file *file, const char *path) {
    /* NFS reports a failed write only at the close. */
    if (file->fd >= 0 && close(MOVE_FD(file->fd)) < 0)
        return negative_errno();
    if (renameat(file->dir_fd, file->path, file->dir_fd, path) < 0)
        return negative_errno();
    file->path[0] = '\0';
    return 0;
}

void staged_file_cleanup(struct staged_file *file) {
    if (!file->path[0])
        return;
    fd_cleanup(&file->fd);
    unlinkat(file->dir_fd, file->path, 0);
    file->path[0] = '\0';
}
