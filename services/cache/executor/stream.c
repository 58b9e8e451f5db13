#include "services/cache/executor/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"

bool stream_is_broken(int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0 || (fcntl(fd, F_GETFL) & (O_WRONLY | O_RDWR)) == 0)
        return true;
    struct statfs disk;
    if (S_ISREG(status.st_mode))
        return fstatfs(fd, &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail == 0;
    /* Even an empty write would stop a background job at a terminal. */
    if (S_ISCHR(status.st_mode) && !isatty(fd))
        return write(fd, "", 0) < 0;
    struct pollfd state = {.fd = fd};
    return poll(&state, 1, 0) > 0;
}

int stream_flush(int fd) {
    int copy = dup(fd);
    return copy >= 0 && close(copy) < 0 && errno != EINTR ? negative_errno() : 0;
}

int stream_write(int fd, struct span text) {
    if (text.size == 0)
        return 0;
    const struct sigaction ignore = {.sa_handler = SIG_IGN};
    struct sigaction on_pipe;
    struct sigaction on_size;
    sigaction(SIGPIPE, &ignore, &on_pipe);
    sigaction(SIGXFSZ, &ignore, &on_size);
    int r = fd_write_all(fd, text);
    sigaction(SIGPIPE, &on_pipe, NULL);
    sigaction(SIGXFSZ, &on_size, NULL);
    return r < 0 ? r : stream_flush(fd);
}

bool stream_is_null_device(const struct stat *status) {
    return S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3);
}
