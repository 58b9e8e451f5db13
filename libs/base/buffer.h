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

/* Lists strings that each end in NUL as an array that ends in NULL, in the empty buffer `storage`.
 * Returns NULL when out of memory. */
char **strings_to_array(struct span strings, struct buffer *storage);

/* Takes a piece of the output. A negative result ends the work, and is passed on. */
typedef int span_sink(void *context, struct span piece);
/* Appends to a struct buffer. */
span_sink buffer_sink;

enum {
    MAX_NUMBER_BYTES = 10,
};

/* Writes up to MAX_NUMBER_BYTES, and returns their end. */
static inline uint8_t *number_encode(uint8_t *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        *out++ = (uint8_t)(number | 0x80);
    *out++ = (uint8_t)number;
    return out;
}

void buffer_put_number(struct buffer *buffer, uint64_t number);
void buffer_put_sized(struct buffer *buffer, struct span bytes);
void buffer_put_string(struct buffer *buffer, const char *text);

/* What a cursor returns points into its input. After a failure it returns zeros and "". */
struct cursor {
    struct span rest;
    bool failed;
};

static inline struct cursor cursor_over(struct span bytes) {
    struct cursor cursor = {bytes, false};
    return cursor;
}

/* Whether all of the input was read, without a failure. */
bool cursor_is_done(const struct cursor *cursor);

static inline struct span cursor_take(struct cursor *cursor, uint64_t size) {
    struct span taken = {"", 0};
    cursor->failed |= size > cursor->rest.size;
    if (cursor->failed || size == 0)
        return taken;
    taken.data = cursor->rest.data;
    taken.size = size;
    cursor->rest.data = (const uint8_t *)taken.data + size;
    cursor->rest.size -= size;
    return taken;
}

static inline void cursor_copy(struct cursor *cursor, void *target, size_t size) {
    struct span bytes = cursor_take(cursor, size);
    if (cursor->failed)
        memset(target, 0, size);
    else
        memcpy(target, bytes.data, size);
}

/* A little-endian number of up to 8 bytes. */
static inline uint64_t cursor_fixed(struct cursor *cursor, size_t size) {
    uint64_t number = 0;
    cursor->failed |= size > sizeof(number);
    cursor_copy(cursor, &number, cursor->failed ? 0 : size);
    return number;
}

/* Over the input from `offset` on; failed if that is past its end. */
static inline struct cursor cursor_at(struct span bytes, uint64_t offset) {
    struct cursor cursor = {bytes, false};
    cursor_take(&cursor, offset);
    return cursor;
}

static inline uint64_t cursor_number(struct cursor *cursor) {
    const uint8_t *bytes = (const uint8_t *)cursor->rest.data;
    uint64_t number = 0;
    for (size_t i = 0; i < cursor->rest.size && !cursor->failed && (i < 9 || bytes[i] <= 1); i++) {
        number |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
        if (bytes[i] < 0x80) {
            cursor_take(cursor, i + 1);
            return number;
        }
    }
    cursor->failed = true;
    return 0;
}

/* Signed LEB128. */
int64_t cursor_signed(struct cursor *cursor);
/* Up to a NUL, with no length before it. */
const char *cursor_text(struct cursor *cursor);
/* A number that must be less than `limit`: an index or an enum. */
uint64_t cursor_number_below(struct cursor *cursor, uint64_t limit);
struct span cursor_sized(struct cursor *cursor);
const char *cursor_string(struct cursor *cursor);
