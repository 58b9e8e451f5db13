#include "services/trace/local_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libs/base/clock.h"

void local_file_cleanup(struct local_file *file) {
    fd_cleanup(&file->fd);
}

static bool is_wanted(const struct stat *status, const TRACE(LocalFile) *wanted) {
    return S_ISREG(status->st_mode) && status->st_dev == wanted->device &&
           status->st_ino == wanted->inode &&
           status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec == wanted->ctime_ns;
}

static int fill(void *context, struct buffer *out, struct error *err) {
    struct local_file *file = context;
    size_t before = out->size;
    int r = input_fill_from_fd(&file->fd, out, err);
    file->done += out->size - before;
    return r <= 0 ? r : draft_report(file->draft, "reading", file->done, file->size) ?: 1;
}

bool local_file_open(const TRACE(LocalFile) *wanted, struct draft *draft, struct local_file *ret,
                     struct input *ret_input) {
    AUTO(memory)
    char *path = wanted->path.len ? strndup((char *)wanted->path.data, wanted->path.len) : NULL;
    struct stat status;
    if (!path || stat(path, &status) < 0 || !is_wanted(&status, wanted))
        return false;
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0 || !is_wanted(&status, wanted))
        return false;
    *ret = (struct local_file){MOVE_FD(fd), draft, .size = (uint64_t)status.st_size};
    *ret_input = (struct input){fill, ret, draft->host.max_file_bytes, .fd = &ret->fd};
    return true;
}
