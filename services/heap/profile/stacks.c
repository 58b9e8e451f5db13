#include "services/heap/profile/stacks.h"

#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/compression.h"
#include "libs/base/utf8.h"
#include "libs/symbols/index.h"

enum {
    MAX_PLAIN_BYTES = 512 << 20,
};

#define COLUMNS(table) (sizeof(VECTOR_ITEM(table)) / sizeof(uint64_t))
#define PUT_TABLE(out, table) put_table(out, (table)->items, (table)->count, COLUMNS(table))
#define GET_TABLE(in, table)                                                           \
    do {                                                                               \
        uint64_t rows = cursor_number_below(in, (in)->rest.size / COLUMNS(table) + 1); \
        (in)->failed |= vector_extend(table, rows) < 0;                                \
        get_table(in, (table)->items, (table)->count, COLUMNS(table));                 \
    } while (0)

void stacks_cleanup(struct stacks *stacks) {
    string_table_cleanup(&stacks->strings);
    vector_cleanup(&stacks->frames);
    vector_cleanup(&stacks->locations);
    vector_cleanup(&stacks->nodes);
    vector_cleanup(&stacks->stacks);
    vector_cleanup(&stacks->timeline);
}

uint32_t stacks_add_text(struct stacks *stacks, const char *text) {
    char copy[MAX_NAME_BYTES + 1];
    *(char *)mempcpy(copy, text, strnlen(text, MAX_NAME_BYTES)) = '\0';
    utf8_repair(copy);
    return string_table_add(&stacks->strings, span_of_text(copy));
}

int object_pack(struct span plain, struct buffer *out) {
    buffer_append(out, &(uint8_t){STACKS_FORMAT_VERSION}, 1);
    AUTO(compressor)
    struct compressor compressor = {buffer_sink, out, .level = 1, .has_checksum = true};
    return plain.size > MAX_PLAIN_BYTES ? -EFBIG : compressor_add(&compressor, plain, true);
}

static int append_bounded(void *out, struct span piece) {
    return ((struct buffer *)out)->size + piece.size > MAX_PLAIN_BYTES ? -EILSEQ
                                                                       : buffer_sink(out, piece);
}

int object_unpack(struct span object, struct buffer *out, struct error *err) {
    struct cursor in = cursor_over(object);
    uint64_t version = cursor_fixed(&in, 1);
    if (version > STACKS_FORMAT_VERSION)
        return error_set(err, -EBADFD, "it has the format %d, which takes a later version of Kiln",
                         (int)version);
    AUTO(decompressor) struct decompressor decompressor = {append_bounded, .context = out};
    int r = version == 0 ? -EILSEQ : decompressor_add(&decompressor, in.rest);
    return r == -EILSEQ || (r == 0 && decompressor.is_in_frame)
               ? error_set(err, -EBADMSG, "it is damaged")
               : r;
}

static void put_table(struct buffer *out, const void *cells, size_t rows, size_t columns) {
    buffer_put_number(out, rows);
    buffer_put_number(out, columns);
    for (size_t column = 0; column < columns; column++) {
        for (size_t row = 0; row < rows; row++) {
            uint64_t cell;
            memcpy(&cell, (const char *)cells + (row * columns + column) * sizeof(cell),
                   sizeof(cell));
            buffer_put_number(out, cell);
        }
    }
}

static void get_table(struct cursor *in, void *cells, size_t rows, size_t columns) {
    in->failed |= cursor_number(in) != columns;
    for (size_t i = 0; i < rows * columns && !in->failed; i++) {
        uint64_t cell = cursor_number(in);
        memcpy((char *)cells + (i % rows * columns + i / rows) * sizeof(cell), &cell, sizeof(cell));
    }
}

int stacks_encode(const struct stacks *stacks, struct buffer *out) {
    AUTO(buffer) struct buffer plain = {0};
    buffer_put_sized(&plain, buffer_span(&stacks->strings.bytes));
    PUT_TABLE(&plain, &stacks->frames);
    PUT_TABLE(&plain, &stacks->locations);
    PUT_TABLE(&plain, &stacks->nodes);
    PUT_TABLE(&plain, &stacks->stacks);
    PUT_TABLE(&plain, &stacks->timeline);
    return plain.failed ? -ENOMEM : object_pack(buffer_span(&plain), out);
}

static bool repair_strings(struct buffer *bytes) {
    if (bytes->failed || (bytes->size > 0 && bytes->data[bytes->size - 1] != '\0'))
        return false;
    for (size_t at = 0, length; at < bytes->size; at += length + 1) {
        utf8_repair((char *)bytes->data + at);
        if ((length = strlen((char *)bytes->data + at)) > MAX_NAME_BYTES)
            return false;
    }
    return true;
}

static bool is_text(const struct stacks *stacks, uint64_t id) {
    return id == 0 ||
           (id < stacks->strings.bytes.size && stacks->strings.bytes.data[id - 1] == '\0');
}

static bool repair(struct stacks *stacks) {
    bool ok =
        repair_strings(&stacks->strings.bytes) && stacks->timeline.count <= TIMELINE_SLOTS + 1;
    VECTOR_EACH (frame, &stacks->frames)
        ok &= is_text(stacks, frame->function) && is_text(stacks, frame->module) &&
              is_text(stacks, frame->file);
    VECTOR_EACH (location, &stacks->locations)
        ok &= location->frame_count - 1 < MAX_INLINE_FRAMES &&
              location->first_frame <= stacks->frames.count &&
              location->frame_count <= stacks->frames.count - location->first_frame;
    VECTOR_EACH (node, &stacks->nodes)
        ok &= node->caller <= (uint64_t)(node - stacks->nodes.items) &&
              node->location < stacks->locations.count;
    VECTOR_EACH (stack, &stacks->stacks) {
        ok &= stack->node <= stacks->nodes.count && stack->account < ACCOUNT_COUNT;
        figures_repair(&stack->figures);
    }
    return ok;
}

int stacks_decode(struct span object, struct stacks *ret, struct error *err) {
    AUTO(buffer) struct buffer plain = {0};
    int r = object_unpack(object, &plain, err);
    if (r < 0)
        return r;
    AUTO(stacks) struct stacks stacks = {0};
    struct cursor in = cursor_over(buffer_span(&plain));
    buffer_sink(&stacks.strings.bytes, cursor_sized(&in));
    GET_TABLE(&in, &stacks.frames);
    GET_TABLE(&in, &stacks.locations);
    GET_TABLE(&in, &stacks.nodes);
    GET_TABLE(&in, &stacks.stacks);
    GET_TABLE(&in, &stacks.timeline);
    if (!cursor_is_done(&in) || !repair(&stacks))
        return error_set(err, -EBADMSG, "its stacks are damaged");
    *ret = MOVE_LEAVING(stacks, (struct stacks){0});
    return 0;
}
