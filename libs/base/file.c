#include "libs/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/text.h"

/* <linux/fs.h> has this, but clashes with the C library's headers. */
#define FICLONE_REQUEST _IOW(0x94, 9, int)

/* Small enough to stay in the processor's cache, and to touch few fresh pages. */
enum {
    PIECE_BYTES = 32 * 1024,
};

ssize_t fd_read_full(int fd, void *data, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t count = read(fd, (char *)data + done, size - done);
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return negative_errno();
    }
    return (ssize_t)done;
}

int fd_read_at(int fd, uint64_t offset, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0 || (count < 0 && errno != EINTR))
            return count == 0 ? -ENODATA : negative_errno();
        done += count < 0 ? 0 : (size_t)count;
    }
    return 0;
}

int fd_read_all(int fd, size_t max_bytes, struct buffer *content) {
    for (;;) {
        void *room = buffer_reserve(content, PIECE_BYTES);
        if (!room)
            return -ENOMEM;
        ssize_t count = fd_read_full(fd, room, PIECE_BYTES);
        if (count < 0)
            return (int)count;
        content->size += (size_t)count;
        if (content->size > max_bytes)
            return -EFBIG;
        if (count < PIECE_BYTES)
            return 0;
    }
}

int fd_write_all(int fd, struct span bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = write(fd, (const char *)bytes.data + done, bytes.size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return negative_errno();
    }
    return 0;
}

int64_t fd_scan(int fd, fd_consumer *consume, void *context) {
    _Alignas(64) char piece[PIECE_BYTES];
    for (int64_t offset = 0;;) {
        ssize_t count = pread(fd, piece, sizeof(piece), offset);
        if (count == 0)
            return offset;
        if (count > 0) {
            consume(context, (struct span){piece, (size_t)count});
            offset += count;
        } else if (errno != EINTR) {
            return negative_errno();
        }
    }
}

int fd_reflink(int from, int to) {
    return ioctl(to, FICLONE_REQUEST, from) < 0 ? negative_errno() : 0;
}

void fd_writer_add(void *writer, struct span piece) {
    struct fd_writer *to = writer;
    if (to->result == 0)
        to->result = fd_write_all(to->fd, piece);
}

bool fd_may_reflink(int fd) {
    struct statfs status;
    return fstatfs(fd, &status) == 0 && status.f_type != EXT4_SUPER_MAGIC &&
           status.f_type != TMPFS_MAGIC;
}

int fd_copy(int from, int to) {
    if (fd_reflink(from, to) == 0)
        return 0;
    /* The kernel copies with one pass over the bytes, where it can. */
    off_t offset = 0;
    ssize_t count;
    while ((count = sendfile(to, from, &offset, INT_MAX / 2)) > 0 || (count < 0 && errno == EINTR))
        continue;
    if (count == 0 || offset > 0 || (errno != EINVAL && errno != ENOSYS))
        return count == 0 ? 0 : negative_errno();
    struct fd_writer writer = {.fd = to};
    int64_t size = fd_scan(from, fd_writer_add, &writer);
    return size < 0 ? (int)size : writer.result;
}

static void close_span(int first, int last) {
    if (first > last || syscall(SYS_close_range, first, last, 0) == 0)
        return;
    /* Before Linux 5.9. */
    long limit = sysconf(_SC_OPEN_MAX);
    for (int fd = first; fd <= last && fd < limit; fd++)
        close(fd);
}

void fd_close_from(int first, int keep) {
    if (keep >= first) {
        close_span(first, keep - 1);
        first = keep + 1;
    }
    close_span(first, INT_MAX);
}

int file_open_plain(int dir_fd, const char *path, int more_flags) {
    int fd = openat(dir_fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | more_flags);
    return fd < 0 ? negative_errno() : fd;
}

int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *content) {
    AUTO(fd) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd_read_all(fd, max_bytes, content);
}

int file_locate(const char *path, char *ret) {
    char directory[PATH_MAX];
    char resolved[PATH_MAX];
    const char *name = path_basename(path);
    int r = *name ? path_format(directory, "%.*s.", (int)(name - path), path) : -EISDIR;
    if (r < 0 || !realpath(directory, resolved))
        return r ?: negative_errno();
    return path_format(ret, "%s/%s", resolved[1] ? resolved : "", name);
}

int file_create_nameless(const char *directory) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/.kiln-XXXXXX", directory);
    int fd = r < 0 ? r : mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return r < 0 ? r : negative_errno();
    unlink(path);
    return fd;
}

int directory_create(int dir_fd, const char *path, mode_t mode) {
    char prefix[PATH_MAX];
    int r = path_format(prefix, "%s/", path);
    if (r < 0)
        return r;
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdirat(dir_fd, prefix, mode) < 0 && errno != EEXIST)
            return negative_errno();
        *slash = '/';
    }
    return 0;
}

int directory_visit(int dir_fd, const char *path, directory_visitor *visit, void *context) {
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        fd_cleanup(&fd);
        return negative_errno();
    }
    int r = 0;
    while (r >= 0) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            r = -errno;
            break;
        }
        const char *name = entry->d_name;
        int type = entry->d_type;
        struct stat status;
        if (type == DT_UNKNOWN && fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            type = (int)IFTODT(status.st_mode);
        if (type != DT_UNKNOWN && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            r = visit(context, fd, name, type);
    }
    closedir(dir);
    return r;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    remove(path);
    return 0;
}

void directory_remove(const char *path) {
    enum {
        MAX_OPEN_DIRECTORIES = 4
    };
    nftw(path, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
}

int fd_sink(void *context, struct span piece) {
    return fd_write_all(*(const int *)context, piece);
}
