#include "libs/base/staged_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

/* Links `source`, or creates a file if that is NULL. */
static int stage(struct staged_file *file, int dir_fd, const char *staging, const char *source,
                 mode_t mode) {
    file->dir_fd = dir_fd;
    file->fd = -1;
    int r;
    do {
        r = path_format(file->path, "%s/.kiln-%" PRIx64, staging, (uint64_t)clock_monotonic_ns());
        if (r < 0)
            break;
        if (source)
            r = linkat(dir_fd, source, dir_fd, file->path, 0);
        else
            r = file->fd = openat(dir_fd, file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        r = r < 0 ? negative_errno() : 0;
    } while (r == -EEXIST);
    if (r < 0)
        file->path[0] = '\0';
    return r;
}

int staged_file_open(struct staged_file *file, int dir_fd, const char *staging, mode_t mode) {
    return stage(file, dir_fd, staging, NULL, mode);
}

int staged_file_link(struct staged_file *file, int dir_fd, const char *staging,
                     const char *source) {
    return stage(file, dir_fd, staging, source, 0);
}

int staged_file_commit(struct staged_file *file, const char *path) {
    /* NFS reports a failed write only at the close. */
    if (file->fd >= 0 && close(MOVE_FD(file->fd)) < 0)
        return negative_errno();
    /* On ext4 a rename over an existing file starts a flush. An exchange does not. */
    struct stat existing;
    if (fstatat(file->dir_fd, path, &existing, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(existing.st_mode) &&
        syscall(SYS_renameat2, file->dir_fd, file->path, file->dir_fd, path, RENAME_EXCHANGE) == 0)
        unlinkat(file->dir_fd, file->path, 0);
    else if (renameat(file->dir_fd, file->path, file->dir_fd, path) < 0)
        return negative_errno();
    file->path[0] = '\0';
    return 0;
}

int staged_file_link_deep(struct staged_file *file, int dir_fd, const char *staging,
                          const char *source) {
    int r = stage(file, dir_fd, staging, source, 0600);
    if (r == -ENOENT && (r = directory_create(dir_fd, staging, 0700)) >= 0)
        r = stage(file, dir_fd, staging, source, 0600);
    return r;
}

int staged_file_open_deep(struct staged_file *file, int dir_fd, const char *staging) {
    return staged_file_link_deep(file, dir_fd, staging, NULL);
}

int staged_file_commit_deep(struct staged_file *file, const char *path) {
    int r = staged_file_commit(file, path);
    if (r != -ENOENT)
        return r;
    char directory[PATH_MAX];
    path_format(directory, "%.*s", (int)(path_basename(path) - path), path);
    r = directory_create(file->dir_fd, directory, 0700);
    return r < 0 ? r : staged_file_commit(file, path);
}

void staged_file_cleanup(struct staged_file *file) {
    if (!file->path[0])
        return;
    fd_cleanup(&file->fd);
    unlinkat(file->dir_fd, file->path, 0);
    file->path[0] = '\0';
}
