#include "services/trace/sources/window.h"

#include "libs/base/cleanup.h"
#include "libs/base/file.h"

enum {
    MAX_BYTES = 64 << 20,
};

void window_cleanup(struct window *window) {
    fd_cleanup(&window->fd);
    buffer_cleanup(&window->held);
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
