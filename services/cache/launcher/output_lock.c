#include "services/cache/launcher/output_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/text.h"

int output_lock_take(const struct output *output) {
    char temporary[PATH_MAX];
    int r = path_format(temporary, "%s.kiln-%d", output->path, getpid());
    if (r < 0)
        return r;
    AUTO(fd) int fd = open(temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, output->mode);
    if (fd < 0)
        return negative_errno();
    if (flock(fd, LOCK_EX) < 0 || link(temporary, output->path) < 0)
        r = negative_errno();
    unlink(temporary);
    return r < 0 ? r : MOVE_FD(fd);
}
