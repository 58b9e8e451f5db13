#include "services/trace/sources/input.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    READ_BYTES = 256 * 1024,
};

int input_fill_from_fd(void *context, struct buffer *out, struct error *err) {
    void *room = buffer_reserve(out, READ_BYTES);
    ssize_t size = room ? fd_read_full(*(const int *)context, room, READ_BYTES) : -ENOMEM;
    if (size < 0)
        return error_wrap(err, (int)size, "read it");
    out->size += (size_t)size;
    return size > 0;
}

void input_cleanup(struct input *input) {
    buffer_cleanup(&input->window);
}

static int refuse_size(const struct input *input, struct error *err) {
    return error_set(err, -EFBIG, "more than %s; see --max-import-size",
                     quantity_of_bytes(input->max_bytes).text);
}

void input_refill(struct input *input, size_t wanted) {
    struct buffer *window = &input->window;
    if (input->has_ended)
        return;
    if (input->start > 0)
        memmove(window->data, window->data + input->start, window->size -= input->start);
    input->start = 0;
    while (window->size < wanted && !input->has_ended) {
        int r = input->fill(input->context, window, &input->error);
        if (r >= 0 && input->offset + window->size > input->max_bytes)
            r = refuse_size(input, &input->error);
        input->result = r < 0 ? r : window->failed ? -ENOMEM : 0;
        input->has_ended = r == 0 || input->result < 0;
    }
}

bool input_discard(struct input *input, uint64_t size) {
    for (size_t part; size > 0 && (part = input_peek(input, 1).size) > 0; size -= part)
        input_skip(input, part = part < size ? part : size);
    return size == 0;
}

struct span input_line(struct input *input, size_t max_bytes) {
    for (size_t searched = 0;;) {
        struct span bytes = input_peek(input, searched + 1);
        bytes.size = bytes.size < max_bytes ? bytes.size : max_bytes;
        const char *end = memchr((const char *)bytes.data + searched, '\n', bytes.size - searched);
        if (end || bytes.size == searched) {
            bytes.size = end ? (size_t)(end + 1 - (const char *)bytes.data) : bytes.size;
            input_skip(input, bytes.size);
            return bytes;
        }
        searched = bytes.size;
    }
}

static int take_own_file(struct input *input, struct error *err) {
    struct stat status;
    AUTO(fd) int fd = fcntl(*input->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_wrap(err, negative_errno(), "read it");
    if ((uint64_t)status.st_size > input->max_bytes)
        return refuse_size(input, err);
    input->offset = (uint64_t)status.st_size;
    input->start = input->window.size;
    input->has_ended = true;
    return MOVE_FD(fd);
}

static int copy_to_file(struct input *input, const char *dir, struct error *err) {
    AUTO(fd) int fd = file_create_nameless(dir);
    int r = fd < 0 ? fd : 0;
    for (struct span bytes; r == 0 && (bytes = input_peek(input, 1)).size > 0;
         input_skip(input, bytes.size))
        r = fd_write_all(fd, bytes);
    return r < 0 ? error_wrap(err, r, "write to the service's disk") : MOVE_FD(fd);
}

int input_take_file(struct input *input, const char *dir, uint64_t *ret_size, struct error *err) {
    uint64_t start = input->offset;
    int fd = input->fd && start == 0 ? take_own_file(input, err) : copy_to_file(input, dir, err);
    *ret_size = input->offset - start;
    return fd;
}
