/* Reads a file at any place. A mapping would end the service if the file's owner cut it short. */
#pragma once

#include "libs/base/buffer.h"

/* Set the first two, and leave the rest zero. AUTO(window) releases one, and closes its file. */
struct window {
    int fd;
    uint64_t size;
    /* As with an input, a reader need not check, and its caller lets this stand first. */
    int result;

    /* Private. */
    uint64_t start;
    struct buffer held;
};
void window_cleanup(struct window *window);

/* The bytes last until the next call. The cursor has failed if the file ends sooner, or if they are
 * more than 64 MiB. `ahead` is the least that a read from the disk takes. */
struct cursor window_at(struct window *window, uint64_t offset, uint64_t size, size_t ahead);
