#include "services/cache/launcher/standard_input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "services/cache/executor/stream.h"

enum {
    /* The largest pipe that any user may ask for. */
    MAX_BYTES = 1 << 20,
    MAX_WAIT_SECONDS = 2,
};

static int count_unread(void) {
    int count = -1;
    ioctl(STDIN_FILENO, FIONREAD, &count);
    return count;
}

static bool has_writer_finished(int wait_ms) {
    struct pollfd end = {.fd = STDIN_FILENO};
    return poll(&end, 1, wait_ms) > 0 && (end.revents & POLLHUP);
}

/* A writer that has filled the pipe would wait for ever. Short writes waste some of its room. */
static bool wait_for_writer(void) {
    if (has_writer_finished(1))
        return true;
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, MAX_BYTES);
    int room = fcntl(STDIN_FILENO, F_GETPIPE_SZ);
    int64_t deadline_ns = clock_monotonic_ns() + MAX_WAIT_SECONDS * NS_PER_SECOND;
    while (!has_writer_finished(1))
        if (count_unread() > room / 2 || clock_monotonic_ns() > deadline_ns)
            return false;
    return true;
}

static bool peek_at_pipe(struct buffer *text) {
    int ends[2];
    if (!wait_for_writer() || pipe2(ends, O_CLOEXEC) < 0)
        return false;
    AUTO(fd) int read_fd = ends[0];
    AUTO(fd) int write_fd = ends[1];
    int size = count_unread();
    fcntl(write_fd, F_SETPIPE_SZ, fcntl(STDIN_FILENO, F_GETPIPE_SZ));
    if (size != 0 && tee(STDIN_FILENO, write_fd, (size_t)size, SPLICE_F_NONBLOCK) != size)
        return false;
    fd_cleanup(&write_fd);
    return fd_read_all(read_fd, MAX_BYTES, text) >= 0;
}

static bool read_whole_file(struct buffer *text) {
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0 || status.st_size > MAX_BYTES)
        return false;
    /* A file of /proc has more bytes than its size says. */
    void *room = buffer_reserve(text, (size_t)status.st_size + 1);
    if (!room || pread(STDIN_FILENO, room, (size_t)status.st_size + 1, 0) != status.st_size)
        return false;
    text->size = (size_t)status.st_size;
    return true;
}

bool standard_input_peek(struct standard_input *input) {
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0 || (fcntl(STDIN_FILENO, F_GETFL) & O_WRONLY))
        return false;
    input->is_pipe = S_ISFIFO(status.st_mode);
    if (input->is_pipe)
        input->is_keyed = peek_at_pipe(&input->text);
    else if (S_ISREG(status.st_mode))
        input->is_keyed = lseek(STDIN_FILENO, 0, SEEK_CUR) == 0 && read_whole_file(&input->text);
    else
        input->is_keyed = stream_is_null_device(&status);
    return input->is_keyed;
}

void standard_input_cleanup(struct standard_input *input) {
    buffer_cleanup(&input->text);
}

bool standard_input_was_intact(const struct standard_input *input, bool *ret_was_read) {
    *ret_was_read = false;
    struct stat status;
    if (!input->is_keyed || (fstat(STDIN_FILENO, &status) == 0 && stream_is_null_device(&status)))
        return true;
    AUTO(buffer) struct buffer now = {0};
    if (!input->is_pipe &&
        (!read_whole_file(&now) || !span_equal(buffer_span(&now), buffer_span(&input->text))))
        return false;
    int unread = count_unread();
    *ret_was_read = unread == 0;
    return unread == 0 || (size_t)unread == input->text.size;
}

void standard_input_skip(const struct standard_input *input) {
    AUTO(buffer) struct buffer unused = {0};
    if (input->is_keyed)
        fd_read_all(STDIN_FILENO, MAX_BYTES, &unused);
}

int standard_input_lend_copy(const struct standard_input *input) {
    AUTO(fd) int own_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (own_fd < 0)
        return negative_errno();
    if (!input->is_keyed)
        return MOVE_FD(own_fd);
    AUTO(fd) int fd = memfd_create("input", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, buffer_span(&input->text)) < 0 || lseek(fd, 0, SEEK_SET) < 0 ||
        dup2(fd, STDIN_FILENO) < 0)
        return -EIO;
    return MOVE_FD(own_fd);
}

void standard_input_take_back(int own_fd) {
    if (own_fd >= 0)
        dup2(own_fd, STDIN_FILENO);
    fd_cleanup(&own_fd);
}
