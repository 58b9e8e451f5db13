/* A file that arrives in pieces, and is read once from start to end.
 *
 * An input that fails seems to end. So a reader need not check: whoever made the input looks at
 * `result` afterwards, and lets that stand before what the reader has to say. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/error.h"

/* Appends any number of bytes. Returns 1, or 0 at the end. */
typedef int input_filler(void *context, struct buffer *out, struct error *err);
/* Its context points to a descriptor. */
input_filler input_fill_from_fd;

/* Set the first three, and leave the rest zero. AUTO(input) releases one. */
struct input {
    input_filler *fill;
    void *context;
    uint64_t max_bytes;
    const int *fd; /* if `fill` reads all of a regular file, that may be set too */

    uint64_t offset; /* of the next byte */
    int result;
    struct error error;

    /* Private. */
    struct buffer window;
    size_t start;
    bool has_ended;
};
void input_cleanup(struct input *input);

void input_refill(struct input *input, size_t wanted);

/* The bytes at hand: at least `wanted`, unless the file ends sooner. They last until the next call
 * that is no input_skip. */
static inline struct span input_peek(struct input *input, size_t wanted) {
    if (input->window.size - input->start < wanted)
        input_refill(input, wanted);
    size_t size = input->window.size - input->start;
    struct span bytes = {size ? input->window.data + input->start : (const uint8_t *)"", size};
    return bytes;
}

/* Of those at hand. */
static inline void input_skip(struct input *input, size_t size) {
    input->start += size;
    input->offset += size;
}

/* Takes a record. The cursor has failed, and nothing is taken, if the file ends within it. */
static inline struct cursor input_take(struct input *input, size_t size) {
    struct cursor in = cursor_over(input_peek(input, size));
    in.rest = cursor_take(&in, size);
    input_skip(input, in.rest.size);
    return in;
}

static inline bool input_is_done(struct input *input) {
    return input_peek(input, 1).size == 0;
}

/* Returns false if the file ends sooner. */
bool input_discard(struct input *input, uint64_t size);

/* Takes a line, with its newline if it has one. Empty at the end. A line longer than `max_bytes`
 * comes in parts. */
struct span input_line(struct input *input, size_t max_bytes);

/* Takes all the rest as a file, and returns a descriptor for it. That is a new one in `dir`, unless
 * the input is a file already. */
int input_take_file(struct input *input, const char *dir, uint64_t *ret_size, struct error *err);
