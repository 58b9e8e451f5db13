#include "services/trace/sources/window.h"

#include "libs/base/cleanup.h"
#include "libs/base/file.h"

enum {
    MAX_BYTES = 64 << 20,
};

void window_cleanup(struct window *window) {
    if (MOVE_LEAVING(window->is_open, false))
        fd_cleanup(&window->fd);
    buffer_cleanup(&window->held);
}

int window_open(struct input *input, const char *dir, struct window *ret, struct error *err) {
    *ret = (struct window){0};
    ret->fd = input_take_file(input, dir, &ret->size, err);
    ret->is_open = ret->fd >= 0;
    return ret->is_open ? 0 : ret->fd;
}

int window_check(const struct window *window, struct error *err) {
    if (window->result == -ENODATA)
        return error_set(err, -EINVAL, "it was cut short while it was being read");
    return window->result < 0
               ? error_set(err, window->result, "read it: %s", strerror(-window->result))
               : 0;
}

static void move_to(struct window *window, uint64_t offset, size_t size) {
    window->start = offset;
    window->held.size = 0;
    void *room = buffer_reserve(&window->held, size + 1);
    window->result = room ? fd_read_at(window->fd, offset, room, size) : -ENOMEM;
    window->held.size = window->result < 0 ? 0 : size;
}

struct cursor window_at(struct window *window, uint64_t offset, uint64_t size, size_t ahead) {
    struct cursor in = {{"", 0}, .failed = true};
    if (window->result < 0 || offset > window->size || size > window->size - offset ||
        size > MAX_BYTES)
        return in;
    uint64_t left = window->size - offset;
    if (offset < window->start || offset + size > window->start + window->held.size ||
        !window->held.data)
        move_to(window, offset, ahead < size ? size : ahead < left ? ahead : left);
    return window->result < 0
               ? in
               : cursor_over((struct span){window->held.data + (offset - window->start), size});
}
