/* Bytes: a view (span), a growing buffer that encodes, and a cursor that decodes.
 *
 * Buffer and cursor remember their first failure and do nothing after it, so a caller checks
 * `failed` once, at the end. Numbers are LEB128; a sized field is its length, then its bytes; a
 * string is a sized field that ends in NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const void *data;
    size_t size;
};

/* Without the NUL. */
static inline struct span span_of_text(const char *text) {
    struct span span = {text, strlen(text)};
    return span;
}

static inline bool span_equal(struct span a, struct span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_contains(struct span bytes, const char *word) {
    return bytes.size > 0 && memmem(bytes.data, bytes.size, word, strlen(word));
}

/* Of strings that each end in NUL: the one after `previous`, the first for NULL, or NULL after the
 * last. */
const char *strings_next(struct span strings, const char *previous);

/* Zero is an empty buffer. AUTO(buffer) releases one. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;   /* out of memory */
    bool borrowed; /* `data` is the caller's */
};

/* An empty buffer that uses an array until it outgrows it. */
#define BUFFER_ON(array) \
    ((struct buffer){.data = (uint8_t *)(array), .capacity = sizeof(array), .borrowed = true})

void buffer_cleanup(struct buffer *buffer);
struct span buffer_span(const struct buffer *buffer);

/* Room for `size` more bytes at the end, or NULL. The caller adds what it used to `size`. */
void *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
/* Leaves a NUL after the text, outside `size`. */
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Takes a piece of the output. A negative result ends the work, and is passed on. */
typedef int span_sink(void *context, struct span piece);
/* Appends to a struct buffer. */
span_sink buffer_sink;

void buffer_put_number(struct buffer *buffer, uint64_t number);
void buffer_put_sized(struct buffer *buffer, struct span bytes);
void buffer_put_string(struct buffer *buffer, const char *text);

/* What a cursor returns points into its input. After a failure it returns zeros and "". */
struct cursor {
    struct span rest;
    bool failed;
};

struct cursor cursor_over(struct span bytes);
/* Whether all of the input was read, without a failure. */
bool cursor_is_done(const struct cursor *cursor);

void cursor_copy(struct cursor *cursor, void *target, size_t size);
uint64_t cursor_number(struct cursor *cursor);
/* A number that must be less than `limit`: an index or an enum. */
uint64_t cursor_number_below(struct cursor *cursor, uint64_t limit);
struct span cursor_sized(struct cursor *cursor);
const char *cursor_string(struct cursor *cursor);
