#include "libs/base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_CAPACITY = 1024,
};

const char *strings_next(struct span strings, const char *previous) {
    const char *next = previous ? previous + strlen(previous) + 1 : strings.data;
    size_t left = strings.size - (size_t)(next - (const char *)strings.data);
    return left > 0 && memchr(next, '\0', left) ? next : NULL;
}

void buffer_cleanup(struct buffer *buffer) {
    if (!buffer->borrowed)
        free(buffer->data);
    *buffer = (struct buffer){0};
}

struct span buffer_span(const struct buffer *buffer) {
    return (struct span){buffer->data, buffer->size};
}

void *buffer_reserve(struct buffer *buffer, size_t size) {
    if (size > SIZE_MAX / 4 - buffer->size)
        buffer->failed = true;
    if (buffer->failed)
        return NULL;
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        size_t capacity = buffer->capacity ? buffer->capacity * 2 : MIN_CAPACITY;
        if (capacity < buffer->size + size)
            capacity = buffer->size + size;
        uint8_t *data = realloc(buffer->borrowed ? NULL : buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        if (buffer->borrowed && buffer->data)
            memcpy(data, buffer->data, buffer->size);
        buffer->borrowed = false;
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    void *room = size ? buffer_reserve(buffer, size) : NULL;
    if (!room)
        return;
    memcpy(room, data, size);
    buffer->size += size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = buffer_reserve(buffer, length + 1);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, length + 1, format, arguments);
    va_end(arguments);
    buffer->size += length;
}

int buffer_sink(void *context, struct span piece) {
    struct buffer *buffer = context;
    buffer_append(buffer, piece.data, piece.size);
    return buffer->failed ? -ENOMEM : 0;
}

void buffer_put_number(struct buffer *buffer, uint64_t number) {
    uint8_t bytes[MAX_NUMBER_BYTES];
    buffer_append(buffer, bytes, (size_t)(number_encode(bytes, number) - bytes));
}

void buffer_put_sized(struct buffer *buffer, struct span bytes) {
    buffer_put_number(buffer, bytes.size);
    buffer_append(buffer, bytes.data, bytes.size);
}

void buffer_put_string(struct buffer *buffer, const char *text) {
    buffer_put_sized(buffer, (struct span){text, strlen(text) + 1});
}

bool cursor_is_done(const struct cursor *cursor) {
    return !cursor->failed && cursor->rest.size == 0;
}

int64_t cursor_signed(struct cursor *cursor) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_fixed(cursor, 1);
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return cursor->failed
                       ? 0
                       : (int64_t)(byte & 0x40 ? number | ~UINT64_C(0x7f) << shift : number);
    }
    cursor->failed = true;
    return 0;
}

const char *cursor_text(struct cursor *cursor) {
    size_t length = cursor->rest.size ? strnlen(cursor->rest.data, cursor->rest.size) : 0;
    return cursor_take(cursor, length + 1).data;
}

uint64_t cursor_number_below(struct cursor *cursor, uint64_t limit) {
    uint64_t number = cursor_number(cursor);
    if (number < limit)
        return number;
    cursor->failed = true;
    return 0;
}

struct span cursor_sized(struct cursor *cursor) {
    return cursor_take(cursor, cursor_number(cursor));
}

const char *cursor_string(struct cursor *cursor) {
    struct span bytes = cursor_sized(cursor);
    if (bytes.size > 0 && strnlen(bytes.data, bytes.size) == bytes.size - 1)
        return bytes.data;
    cursor->failed = true;
    return "";
}

char **strings_to_array(struct span strings, struct buffer *storage) {
    for (const char *at = NULL; (at = strings_next(strings, at));)
        buffer_append(storage, &at, sizeof(at));
    buffer_append(storage, &(char *){NULL}, sizeof(char *));
    return storage->failed ? NULL : (char **)storage->data;
}
