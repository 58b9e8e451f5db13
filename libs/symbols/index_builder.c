#include "libs/symbols/index_builder.h"

#include <dwarf.h>

#include "libs/base/cleanup.h"
#include "libs/base/utf8.h"
#include "libs/symbols/debug_files.h"
#include "libs/symbols/line_table.h"
#include "libs/symbols/scope_table.h"
#include "libs/symbols/split_units.h"
#include "libs/symbols/symbol_table.h"

struct builder {
    VECTOR(struct elf_file) files;
    const struct elf_file *code;
    const struct elf_file *debug;
    struct index_header header;
    struct code_range range;
    struct string_table strings;
    struct symbol_table symbols;
    struct split_units split_units;
    struct line_table lines;
    struct scope_table scopes;
};

static void builder_cleanup(struct builder *builder) {
    scope_table_cleanup(&builder->scopes);
    line_table_cleanup(&builder->lines);
    split_units_cleanup(&builder->split_units);
    symbol_table_cleanup(&builder->symbols);
    string_table_cleanup(&builder->strings);
    VECTOR_EACH (file, &builder->files)
        elf_file_cleanup(file);
    vector_cleanup(&builder->files);
}

static int set_range(struct builder *builder, uint64_t start, uint64_t end, struct error *err) {
    if (end > start && end - start >= UINT32_MAX)
        return error_set(err, -EINVAL, "its code spans more than 4 GiB of addresses");
    builder->range = (struct code_range){start, end > start ? (uint32_t)(end - start) : 0};
    builder->lines = (struct line_table){builder->range, .strings = &builder->strings};
    builder->scopes = (struct scope_table){builder->range, .strings = &builder->strings};
    return 0;
}

static int find_range(struct builder *builder, const struct elf_file *file, struct error *err) {
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    for (struct elf_section section = {0}; elf_file_next(file, &section);) {
        const GElf_Shdr *header = &section.header;
        if (!(header->sh_flags & SHF_EXECINSTR))
            continue;
        start = header->sh_addr < start ? header->sh_addr : start;
        end = header->sh_addr + header->sh_size > end ? header->sh_addr + header->sh_size : end;
    }
    return set_range(builder, start, end, err);
}

/* --- Which file is what. */

static bool is_linked(const struct elf_file *file) {
    return file->header.e_type == ET_EXEC || file->header.e_type == ET_DYN;
}

static int assign_files(struct builder *builder, struct error *err) {
    struct binary_facts *facts = &builder->header.facts;
    const struct elf_file *first = builder->files.items;
    if (!first || !is_linked(first))
        return error_set(err, -EINVAL, "neither a program nor a shared library");
    facts->build_id = elf_file_build_id(first);
    facts->code_bytes = elf_file_code_bytes(first);
    int r = find_range(builder, first, err);
    for (const struct elf_file *file = first; r == 0 && file < first + builder->files.count;
         file++) {
        if (!is_linked(file)) {
            r = split_units_add(&builder->split_units, file, err);
            continue;
        }
        if (strcmp(elf_file_build_id(file).text, facts->build_id.text) != 0)
            return error_set(err, -EINVAL, "a debug file has the build id %s, not %s",
                             elf_file_build_id(file).text, facts->build_id.text);
        if (!builder->code && elf_file_has_code(file)) {
            builder->code = file;
            facts->code_file = (uint32_t)(file - first);
        }
        if (!builder->debug && elf_file_has_dwarf(file))
            builder->debug = file;
        r = symbol_table_add_elf(&builder->symbols, file);
    }
    return r;
}

/* --- DWARF. */

static int add_split_unit(struct builder *builder, const struct debug_info *info,
                          struct unit *skeleton, struct line_header *files, struct error *err) {
    AUTO(debug_info) struct debug_info split = {0};
    struct unit unit;
    int r = split_units_open(&builder->split_units, info, skeleton, &split, &unit, err);
    builder->header.facts.missing_file_count += r == 0;
    /* clang may leave a copy of the inlined calls with the skeleton. */
    if (r <= 0)
        return r ?: scope_table_add(&builder->scopes, &skeleton->root, 0, files, err);
    Dwarf_Addr base = 0;
    dwarf_lowpc(&skeleton->root, &base);
    r = scope_table_add(&builder->scopes, &unit.root, base, files, err);
    scope_table_forget_entries(&builder->scopes);
    return r;
}

static int add_unit(struct builder *builder, const struct debug_info *info,
                    const struct debug_info *supplement, struct unit *unit, struct error *err) {
    if (unit->type != DW_UT_compile && unit->type != DW_UT_skeleton)
        return 0;
    AUTO(line_header) struct line_header header;
    int r = line_header_read(info, supplement, &unit->root, &header, err)
                ?: line_table_add(&builder->lines, &unit->root, &header, err);
    if (r < 0)
        return r;
    return unit->type == DW_UT_skeleton
               ? add_split_unit(builder, info, unit, &header, err)
               : scope_table_add(&builder->scopes, &unit->root, 0, &header, err);
}

/* Leaves it empty if the debug info needs none, or that is not among the files. */
static int open_supplement(struct builder *builder, struct debug_info *ret, struct error *err) {
    struct build_id wanted = debug_supplement_of(builder->debug, NULL);
    if (!*wanted.text)
        return 0;
    VECTOR_EACH (file, &builder->files)
        if (strcmp(elf_file_build_id(file).text, wanted.text) == 0)
            return debug_info_load(file, ret, err) ?: debug_info_open(ret, NULL, err);
    builder->header.facts.missing_file_count++;
    return 0;
}

static int add_dwarf(struct builder *builder, struct error *err) {
    builder->header.facts.has_debug_info = true;
    AUTO(debug_info) struct debug_info storage = {0};
    AUTO(debug_info) struct debug_info info = {0};
    int r = open_supplement(builder, &storage, err);
    const struct debug_info *supplement = storage.dwarf ? &storage : NULL;
    if (r == 0)
        r = debug_info_load(builder->debug, &info, err) ?: debug_info_open(&info, supplement, err);
    for (struct unit unit = {0}; r == 0 && (r = debug_info_next(&info, &unit, err)) > 0;)
        r = add_unit(builder, &info, supplement, &unit, err);
    return r;
}

/* --- The tables. */

static void write_segments(struct builder *builder, struct buffer *out) {
    GElf_Phdr found;
    for (size_t i = 0; builder->code && elf_file_next_segment(builder->code, &i, &found);) {
        struct index_segment segment = {found.p_offset, found.p_filesz, found.p_vaddr};
        buffer_append(out, &segment, sizeof(segment));
    }
}

/* Before version 2 an entry's addresses are absolute, so in a PIE the loader fills them in. */
static bool find_relocations(const struct elf_file *file, const struct elf_section *map,
                             struct id_map *ret, uint64_t base) {
    Elf_Data *data = elf_getdata(elf_file_section(file, ".rela.dyn").handle, NULL);
    GElf_Rela entry;
    for (int i = 0; gelf_getrela(data, i, &entry); i++)
        if (entry.r_offset - map->header.sh_addr < map->bytes.size &&
            id_map_set(ret, entry.r_offset, (uint32_t)((uint64_t)entry.r_addend - base)) < 0)
            return false;
    return true;
}

/* XRay's runtime gives the next id whenever the function changes from one sled to the next. */
static void write_xray(struct builder *builder, struct buffer *out) {
    struct elf_section map =
        builder->code ? elf_file_section(builder->code, "xray_instr_map") : (struct elf_section){0};
    AUTO(id_map) struct id_map relocations = {0};
    if (map.bytes.size == 0 || builder->code->header.e_ident[EI_CLASS] != ELFCLASS64)
        return;
    out->failed |= !find_relocations(builder->code, &map, &relocations, builder->range.base);
    struct {
        uint64_t sled, function;
        uint8_t kind, is_forced, version, padding[13];
    } entry;
    uint64_t previous = 0;
    for (struct cursor in = cursor_over(map.bytes); in.rest.size >= sizeof(entry);) {
        uint64_t field = map.header.sh_addr + map.bytes.size - in.rest.size + sizeof(entry.sled);
        cursor_copy(&in, &entry, sizeof(entry));
        uint32_t relocated = id_map_find(&relocations, field);
        uint64_t address = entry.version >= 2     ? field + entry.function
                           : relocated != ID_NONE ? builder->range.base + relocated
                                                  : entry.function;
        if (address == previous)
            continue;
        buffer_append(out, &address, sizeof(address));
        builder->header.facts.xray_function_count++;
        previous = address;
    }
}

static void write_symbols(struct builder *builder, struct buffer *out) {
    AUTO(buffer) struct buffer stub = {0};
    VECTOR_EACH (symbol, &builder->symbols.symbols) {
        if (!code_range_holds(builder->range, symbol->address, symbol->address + symbol->size))
            continue;
        stub.size = 0;
        if (symbol->is_stub)
            buffer_printf(&stub, "%s@plt", (const char *)symbol->name.data);
        struct index_symbol entry = {
            (uint32_t)(symbol->address - builder->range.base), (uint32_t)symbol->size,
            string_table_add(&builder->strings, stub.size ? buffer_span(&stub) : symbol->name)};
        buffer_append(out, &entry, sizeof(entry));
    }
}

static void write_rows(struct builder *builder, struct buffer *out) {
    line_table_write(&builder->lines, out);
}

static void write_scopes(struct builder *builder, struct buffer *out) {
    buffer_append(out, builder->scopes.scopes.items,
                  builder->scopes.scopes.count * sizeof(struct index_scope));
}

static void write_stretches(struct builder *builder, struct buffer *out) {
    scope_table_write_stretches(&builder->scopes, out);
}

static void write_strings(struct builder *builder, struct buffer *out) {
    string_table_add(&builder->strings, (struct span){0});
    const struct buffer *strings = &builder->strings.bytes;
    out->failed |= strings->failed;
    for (const char *text = NULL;
         !out->failed && (text = strings_next(buffer_span(strings), text));)
        utf8_repair((char *)text);
    buffer_append(out, strings->data, strings->size);
}

static int write_index(struct builder *builder, struct buffer *out) {
    static void (*const writers[TABLE_COUNT])(struct builder *, struct buffer *) = {
        write_segments, write_xray,      write_symbols, write_rows,
        write_scopes,   write_stretches, write_strings,
    };
    struct index_header *header = &builder->header;
    size_t start = out->size;
    buffer_append(out, header, sizeof(*header));
    for (int i = 0; i < TABLE_COUNT; i++) {
        size_t before = out->size;
        writers[i](builder, out);
        header->sizes[i] = out->size - before;
        buffer_append(out, &(uint64_t){0}, -header->sizes[i] % 8);
    }
    if (out->failed)
        return -ENOMEM;
    header->base = builder->range.base;
    header->facts.kernel_text = builder->symbols.kernel_text;
    memcpy(out->data + start, header, sizeof(*header));
    return 0;
}

static int read_kernel(struct builder *builder, struct span text, struct error *err) {
    int r = symbol_table_add_kernel(&builder->symbols, text, err);
    uint64_t start = builder->symbols.kernel_text;
    return r
               ?: set_range(builder, start,
                            start + INT32_MAX < start ? UINT64_MAX : start + INT32_MAX, err);
}

static int read_elf(struct builder *builder, const struct span *files, size_t count,
                    struct error *err) {
    int r = vector_extend(&builder->files, count);
    for (size_t i = 0; i < count && r == 0; i++)
        r = elf_file_open(files[i], &builder->files.items[i], err);
    return r ?: assign_files(builder, err) ?: builder->debug ? add_dwarf(builder, err) : 0;
}

int symbol_index_build(const struct span *files, size_t count, struct buffer *out,
                       struct error *err) {
    AUTO(builder) struct builder builder = {.header.facts.code_file = UINT32_MAX};
    memcpy(builder.header.magic, INDEX_MAGIC, sizeof(builder.header.magic));
    int r = elf_is_magic(files[0]) ? read_elf(&builder, files, count, err)
                                   : read_kernel(&builder, files[0], err);
    if (r < 0)
        return r;
    symbol_table_finish(&builder.symbols);
    return write_index(&builder, out);
}
