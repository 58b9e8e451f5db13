#include "libs/symbols/index.h"

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "libs/symbols/index_format.h"

#define ITEMS(index, table, type) ((const type *)(index)->tables[table].data)
#define COUNT(index, table, type) ((index)->tables[table].size / sizeof(type))

/* The last item that starts at the address or before it, or NULL. */
#define ITEM_AT(index, table, type, address)                                                   \
    ({                                                                                         \
        const type *items = ITEMS(index, table, type);                                         \
        uint64_t wanted = (address) - (index)->base;                                           \
        size_t count = COUNT_LEADING(i, COUNT(index, table, type), items[i].offset <= wanted); \
        count > 0 && wanted <= UINT32_MAX ? &items[count - 1] : NULL;                          \
    })

int symbol_index_open(struct span bytes, struct symbol_index *ret, struct error *err) {
    struct cursor in = cursor_over(bytes);
    struct index_header header;
    cursor_copy(&in, &header, sizeof(header));
    struct symbol_index index = {header.facts, .base = header.base};
    for (int i = 0; i < TABLE_COUNT; i++) {
        index.tables[i] = cursor_take(&in, header.sizes[i]);
        cursor_take(&in, -header.sizes[i] % 8);
    }
    struct span strings = index.tables[TABLE_STRINGS];
    if (!cursor_is_done(&in) || memcmp(header.magic, INDEX_MAGIC, sizeof(header.magic)) != 0 ||
        strings.size == 0 || ((const char *)strings.data)[strings.size - 1] ||
        index.facts.xray_function_count != COUNT(&index, TABLE_XRAY, uint64_t))
        return error_set(err, -EBADMSG, "not an index of this version");
    *ret = index;
    return 0;
}

static const char *text_of(const struct symbol_index *index, uint32_t id) {
    return id < index->tables[TABLE_STRINGS].size ? ITEMS(index, TABLE_STRINGS, char) + id : "";
}

bool symbol_index_locate(const struct symbol_index *index, uint64_t file_offset, uint64_t *ret) {
    const struct index_segment *segments = ITEMS(index, TABLE_SEGMENTS, struct index_segment);
    for (size_t i = 0; i < COUNT(index, TABLE_SEGMENTS, struct index_segment); i++) {
        if (file_offset - segments[i].file_offset < segments[i].size) {
            *ret = segments[i].address + (file_offset - segments[i].file_offset);
            return true;
        }
    }
    return false;
}

uint64_t symbol_index_xray_address(const struct symbol_index *index, uint32_t id) {
    return ITEMS(index, TABLE_XRAY, uint64_t)[id - 1];
}

bool symbol_index_find(const struct symbol_index *index, uint64_t address, struct symbol *ret) {
    const struct index_symbol *symbol = ITEM_AT(index, TABLE_SYMBOLS, struct index_symbol, address);
    if (!symbol || address - index->base - symbol->offset >= symbol->size)
        return false;
    *ret =
        (struct symbol){index->base + symbol->offset, symbol->size, text_of(index, symbol->name)};
    return true;
}

bool symbol_index_at(const struct symbol_index *index, size_t place, struct symbol *ret) {
    if (place >= COUNT(index, TABLE_SYMBOLS, struct index_symbol))
        return false;
    const struct index_symbol *symbol = &ITEMS(index, TABLE_SYMBOLS, struct index_symbol)[place];
    *ret =
        (struct symbol){index->base + symbol->offset, symbol->size, text_of(index, symbol->name)};
    return true;
}

size_t symbol_index_frames(const struct symbol_index *index, uint64_t address,
                           struct frame ret[MAX_INLINE_FRAMES]) {
    const struct index_row *row = ITEM_AT(index, TABLE_ROWS, struct index_row, address);
    const struct index_stretch *stretch =
        ITEM_AT(index, TABLE_STRETCHES, struct index_stretch, address);
    const struct index_scope *scopes = ITEMS(index, TABLE_SCOPES, struct index_scope);
    struct frame *frame = ret;
    *frame = row ? (struct frame){"", text_of(index, row->file), row->line, row->column}
                 : (struct frame){"", "", 0, 0};
    for (uint32_t id = stretch ? stretch->scope : ID_NONE;
         id < COUNT(index, TABLE_SCOPES, struct index_scope); id = scopes[id].parent) {
        const struct index_scope *scope = &scopes[id];
        frame->function = text_of(index, scope->name);
        if (scope->parent >= id)
            break;
        frame += frame < ret + MAX_INLINE_FRAMES - 1;
        *frame = (struct frame){"", text_of(index, scope->call_file), scope->call_line,
                                scope->call_column};
    }
    /* Debug info may have only the short name, and knows no clone from its original. */
    struct symbol symbol;
    if (symbol_index_find(index, address, &symbol))
        frame->function = symbol.name;
    return (size_t)(frame - ret) + 1;
}

struct frame symbol_index_entry(const struct symbol_index *index, uint64_t address) {
    struct frame frames[MAX_INLINE_FRAMES];
    struct frame own = frames[symbol_index_frames(index, address, frames) - 1];
    const struct index_row *row = ITEM_AT(index, TABLE_ROWS, struct index_row, address);
    if (own.line == 0 && row && row > ITEMS(index, TABLE_ROWS, struct index_row) &&
        row[-1].offset == address - index->base && row[-1].line > 0)
        return (struct frame){own.function, text_of(index, row[-1].file), row[-1].line, 0};
    return own;
}
