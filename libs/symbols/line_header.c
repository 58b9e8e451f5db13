#include "libs/symbols/line_header.h"

#include <dwarf.h>
#include <inttypes.h>

#include "libs/base/cleanup.h"

struct reader {
    struct cursor in;
    size_t offset_bytes;
    const struct debug_info *info;
    const struct debug_info *supplement;
};

struct value {
    const char *text;
    uint64_t number;
};

static struct value text_in(struct reader *reader, const struct debug_info *info,
                            enum debug_section section) {
    uint64_t offset = cursor_fixed(&reader->in, reader->offset_bytes);
    struct cursor at = cursor_at(info ? info->sections[section] : (struct span){0}, offset);
    return (struct value){.text = cursor_text(&at)};
}

static struct value read_value(struct reader *reader, uint64_t form) {
    struct cursor *in = &reader->in;
    switch (form) {
    case DW_FORM_string:
        return (struct value){.text = cursor_text(in)};
    case DW_FORM_line_strp:
        return text_in(reader, reader->info, DEBUG_LINE_STR);
    case DW_FORM_strp:
        return text_in(reader, reader->info, DEBUG_STR);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return text_in(reader, reader->supplement, DEBUG_STR);
    case DW_FORM_udata:
        return (struct value){"", cursor_number(in)};
    case DW_FORM_data1:
        return (struct value){"", cursor_fixed(in, 1)};
    case DW_FORM_data2:
        return (struct value){"", cursor_fixed(in, 2)};
    case DW_FORM_data4:
        return (struct value){"", cursor_fixed(in, 4)};
    case DW_FORM_data8:
        return (struct value){"", cursor_fixed(in, 8)};
    case DW_FORM_data16:
        return (struct value){"", cursor_take(in, 16).size};
    case DW_FORM_block:
        return (struct value){"", cursor_sized(in).size};
    default:
        in->failed = true;
        return (struct value){"", 0};
    }
}

/* Version 5 describes its entries' fields first. */
static int read_entries(struct reader *reader, struct line_header *header, bool are_files) {
    struct cursor *in = &reader->in;
    uint64_t field_count = cursor_fixed(in, 1);
    struct cursor fields = *in;
    for (uint64_t i = 0; i < 2 * field_count; i++)
        cursor_number(in);
    int r = 0;
    for (uint64_t left = cursor_number_below(in, in->rest.size + 1); left && r == 0; left--) {
        struct line_file file = {.name = ""};
        struct cursor field = fields;
        for (uint64_t i = 0; i < field_count; i++) {
            uint64_t content = cursor_number(&field);
            struct value value = read_value(reader, cursor_number(&field));
            file.name = content == DW_LNCT_path ? value.text : file.name;
            file.directory = content == DW_LNCT_directory_index ? value.number : file.directory;
        }
        r = are_files ? vector_push(&header->files, file)
                      : vector_push(&header->directories, file.name);
    }
    return r;
}

/* Earlier versions count from 1. */
static int read_old_entries(struct cursor *in, struct line_header *header) {
    int r = vector_push(&header->directories, "") ?: vector_add(&header->files, .name = "");
    for (const char *name; r == 0 && *(name = cursor_text(in));)
        r = vector_push(&header->directories, name);
    for (const char *name; r == 0 && *(name = cursor_text(in));) {
        uint64_t directory = cursor_number(in);
        cursor_number(in);
        cursor_number(in);
        r = vector_add(&header->files, name, .directory = directory);
    }
    return r;
}

int line_header_read(const struct debug_info *info, const struct debug_info *supplement,
                     Dwarf_Die *root, struct line_header *ret, struct error *err) {
    *ret = (struct line_header){.unit_directory = die_text(root, DW_AT_comp_dir, 0) ?: ""};
    if (!dwarf_hasattr(root, DW_AT_stmt_list) || info->sections[DEBUG_LINE].size == 0)
        return 0;
    ret->offset = die_number(root, DW_AT_stmt_list, 0);
    struct reader reader = {cursor_at(info->sections[DEBUG_LINE], ret->offset), 4, info,
                            supplement};
    struct cursor *in = &reader.in;
    uint64_t size = cursor_fixed(in, 4);
    if (size == UINT32_MAX)
        size = cursor_fixed(in, reader.offset_bytes = 8);
    in->rest = cursor_take(in, size);
    uint64_t version = cursor_fixed(in, 2);
    cursor_take(in, version >= 5 ? 2 : 0);
    struct span fields = cursor_take(in, cursor_fixed(in, reader.offset_bytes));
    ret->program = in->rest;
    in->rest = fields;
    ret->instruction_bytes = (uint8_t)cursor_fixed(in, 1);
    cursor_take(in, version >= 4 ? 2 : 1);
    ret->line_base = (int8_t)cursor_fixed(in, 1);
    ret->line_range = (uint8_t)cursor_fixed(in, 1);
    ret->opcode_base = (uint8_t)cursor_fixed(in, 1);
    ret->operand_counts = cursor_take(in, (uint64_t)ret->opcode_base - 1);
    int r = version >= 5 ? read_entries(&reader, ret, false) ?: read_entries(&reader, ret, true)
                         : read_old_entries(in, ret);
    if (r == 0 && (in->failed || version < 2 || version > 5 || ret->line_range == 0))
        return error_set(err, -EINVAL, "a damaged header at byte %" PRIu64 " of .debug_line",
                         ret->offset);
    return r;
}

void line_header_cleanup(struct line_header *header) {
    vector_cleanup(&header->directories);
    vector_cleanup(&header->files);
}

static void join(struct buffer *path, const char *part) {
    if (*part == '/')
        path->size = 0;
    if (*part && path->size > 0 && path->data[path->size - 1] != '/')
        buffer_append(path, "/", 1);
    buffer_append(path, part, strlen(part));
}

uint32_t line_header_path(struct line_header *header, uint64_t file, struct string_table *strings) {
    struct line_file *entry = file < header->files.count ? &header->files.items[file] : NULL;
    if (!entry || entry->id || !*entry->name)
        return entry ? entry->id : 0;
    char storage[512];
    AUTO(buffer) struct buffer path = BUFFER_ON(storage);
    const char *directory = entry->directory < header->directories.count
                                ? header->directories.items[entry->directory]
                                : "";
    /* In version 5 the first directory is the unit's own. */
    if (entry->directory > 0 || !*directory)
        join(&path, header->unit_directory);
    join(&path, directory);
    join(&path, entry->name);
    strings->bytes.failed |= path.failed;
    return entry->id = string_table_add(strings, buffer_span(&path));
}
