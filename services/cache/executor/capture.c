#include "services/cache/executor/capture.h"

#include <fcntl.h>
#include <termios.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "services/cache/action/result.h"

static int open_terminal(struct capture *capture, const struct winsize *size) {
    char name[64];
    capture->read_fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (capture->read_fd < 0 || unlockpt(capture->read_fd) < 0 ||
        ptsname_r(capture->read_fd, name, sizeof(name)) != 0)
        return negative_errno();
    capture->tool_fd = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios settings;
    if (capture->tool_fd < 0 || tcgetattr(capture->tool_fd, &settings) < 0)
        return negative_errno();
    /* The real terminal will translate the newlines. */
    settings.c_oflag &= ~(tcflag_t)OPOST;
    if (tcsetattr(capture->tool_fd, TCSANOW, &settings) < 0 ||
        ioctl(capture->tool_fd, TIOCSWINSZ, size) < 0)
        return negative_errno();
    return 0;
}

static int open_pipe(struct capture *capture) {
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) < 0)
        return negative_errno();
    capture->read_fd = fds[0];
    capture->tool_fd = fds[1];
    return 0;
}

int capture_open(struct capture *capture, int target_fd, const struct stream_context *stream) {
    struct stat target;
    capture->target_fd = target_fd;
    capture->is_to_file = fstat(target_fd, &target) == 0 && S_ISREG(target.st_mode);
    int r = stream->is_terminal ? open_terminal(capture, &stream->size) : open_pipe(capture);
    if (r < 0)
        return r;
    return fcntl(capture->read_fd, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : 0;
}

struct pollfd capture_wait(const struct capture *capture) {
    if (capture->unsent)
        return (struct pollfd){.fd = capture->target_fd, .events = POLLOUT};
    return (struct pollfd){.fd = capture->read_fd, .events = POLLIN};
}

static void note_write(struct capture *capture, int result) {
    if (result >= 0)
        return;
    capture->error = result;
    capture->reason = REASON_STANDARD_STREAM;
    /* The tool is to find the pipe broken, as it would have. */
    if (result == -EPIPE)
        fd_cleanup(&capture->read_fd);
}

static void write_text(struct capture *capture, struct span text) {
    if (!capture->error)
        note_write(capture, fd_write_all(capture->target_fd, text));
}

static void unmute(struct capture *capture) {
    if (!MOVE_LEAVING(capture->is_muted, false))
        return;
    write_text(capture, buffer_span(&capture->text));
    capture->passed_bytes = capture->text.size;
}

static void keep(struct capture *capture, struct span piece) {
    if (capture->text.size + piece.size <= MAX_STREAM_BYTES && !capture->reason)
        buffer_append(&capture->text, piece.data, piece.size);
    else
        capture->reason = capture->reason ?: REASON_TOO_LARGE;
    if (capture->text.failed)
        capture->reason = REASON_TOO_LARGE;
    if (capture->reason)
        unmute(capture);
}

/* Returns the part of the piece that is to be passed on. */
static struct span skip_repeated(struct capture *capture, struct span piece) {
    const char *earlier = capture->earlier.data;
    size_t end = capture->repeated_bytes;
    for (; piece.size > 0 && end < capture->earlier.size; end++) {
        if (earlier[end] != *(const char *)piece.data)
            break;
        piece = (struct span){(const char *)piece.data + 1, piece.size - 1};
    }
    capture->repeated_bytes = end;
    if (piece.size == 0 || end == capture->earlier.size)
        return piece;
    /* This line only began like the earlier one. */
    size_t start = end;
    while (start > 0 && earlier[start - 1] != '\n')
        start--;
    write_text(capture, (struct span){earlier + start, end - start});
    capture->earlier.size = end;
    return piece;
}

static void pass_on(struct capture *capture) {
    if (!capture->is_held && !capture->is_muted) {
        write_text(capture, skip_repeated(capture, (struct span){capture->piece, capture->unsent}));
        capture->passed_bytes += capture->unsent;
    }
    capture->unsent = 0;
}

bool capture_step(struct capture *capture) {
    if (capture->unsent) {
        pass_on(capture);
        return true;
    }
    if (capture->read_fd < 0)
        return false;
    if (capture->read_count)
        read_count_begin(capture->read_count);
    ssize_t count = read(capture->read_fd, capture->piece, sizeof(capture->piece));
    if (capture->read_count)
        read_count_end(capture->read_count, count > 0 ? (uint64_t)count : 0);
    if (count > 0) {
        capture->unsent = (size_t)count;
        keep(capture, (struct span){capture->piece, capture->unsent});
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        /* A terminal's end is EIO. */
        fd_cleanup(&capture->read_fd);
    }
    return count > 0;
}

static _Noreturn void relay_to_the_end(struct capture *capture) {
    dup2(capture->read_fd, STDIN_FILENO);
    dup2(capture->target_fd, STDOUT_FILENO);
    fd_close_from(STDERR_FILENO, -1);
    capture->read_fd = STDIN_FILENO;
    capture->target_fd = STDOUT_FILENO;
    while (capture->read_fd >= 0) {
        struct pollfd wait = capture_wait(capture);
        poll(&wait, 1, -1);
        capture_step(capture);
    }
    _exit(0);
}

static void write_held_text(struct capture *capture) {
    if (capture->is_held && capture->passed_bytes < capture->text.size)
        write_text(capture, (struct span){capture->text.data + capture->passed_bytes,
                                          capture->text.size - capture->passed_bytes});
    capture->is_held = false;
}

void capture_finish(struct capture *capture) {
    if (capture->text.size > 0 && !capture->error)
        note_write(capture, stream_flush(capture->target_fd));
    if (capture->read_fd < 0)
        return;
    capture->reason = REASON_LEFT_PROCESS;
    unmute(capture);
    write_held_text(capture);
    if (fork() == 0)
        relay_to_the_end(capture);
    fd_cleanup(&capture->read_fd);
}

void capture_cleanup(struct capture *capture) {
    fd_cleanup(&capture->read_fd);
    fd_cleanup(&capture->tool_fd);
    buffer_cleanup(&capture->text);
}
