/* Reads a file at any place. A mapping would end the service if the file's owner cut it short. */
#pragma once

#include "services/trace/sources/input.h"

/* Zero is none. AUTO(window) releases one. */
struct window {
    uint64_t size;

    /* Private. */
    bool is_open;
    int fd;
    int result;
    uint64_t start;
    struct buffer held;
};
void window_cleanup(struct window *window);

/* Over all the rest of the input, as input_take_file gives it. */
int window_open(struct input *input, const char *dir, struct window *ret, struct error *err);
/* Returns the cause if the disk has failed, which makes the file seem to end. */
int window_check(const struct window *window, struct error *err);

/* The bytes last until the next call. The cursor has failed if the file ends sooner, or if they are
 * more than 64 MiB. `ahead` is the least that a read from the disk takes. */
struct cursor window_at(struct window *window, uint64_t offset, uint64_t size, size_t ahead);
