#include "services/trace/sources/input.h"

#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    READ_BYTES = 256 * 1024,
};

int input_fill_from_fd(void *context, struct buffer *out, struct error *err) {
    void *room = buffer_reserve(out, READ_BYTES);
    ssize_t size = room ? fd_read_full(*(const int *)context, room, READ_BYTES) : -ENOMEM;
    if (size < 0)
        return error_wrap(err, (int)size, "read from the service's disk");
    out->size += (size_t)size;
    return size > 0;
}

void input_cleanup(struct input *input) {
    buffer_cleanup(&input->window);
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
            r = error_set(&input->error, -EFBIG, "more than %s; see --max-import-size",
                          quantity_of_bytes(input->max_bytes).text);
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

int input_save(struct input *input, int fd, struct error *err) {
    for (struct span bytes; (bytes = input_peek(input, 1)).size > 0;
         input_skip(input, bytes.size)) {
        int r = fd_write_all(fd, bytes);
        if (r < 0)
            return error_wrap(err, r, "write to the service's disk");
    }
    return 0;
}
