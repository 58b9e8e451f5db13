#include "libs/symbols/split_units.h"

#include <dwarf.h>

#include "libs/base/cleanup.h"

static struct debug_info borrow(const struct debug_info *info) {
    struct debug_info view = {info->file, .is_split = true};
    memcpy(view.sections, info->sections, sizeof(view.sections));
    return view;
}

static int add_unit(struct split_units *units, uint64_t id, struct debug_info unit) {
    return id_map_set(&units->by_id, id, (uint32_t)units->units.count)
               ?: vector_push(&units->units, unit);
}

/* Returns DEBUG_SECTION_COUNT for one that is of no use here. */
static enum debug_section section_of_column(uint64_t column, uint16_t version) {
    switch (column) {
    case 1:
        return DEBUG_INFO;
    case 3:
        return DEBUG_ABBREV;
    case 6:
        return DEBUG_STR_OFFSETS;
    default:
        return column == 8 && version == 5 ? DEBUG_RNGLISTS : DEBUG_SECTION_COUNT;
    }
}

/* A package's index is a hash table of ids and rows. A row has a unit's part of each section. */
static int add_package(struct split_units *units, const struct debug_info *package,
                       struct error *err) {
    struct cursor in = cursor_over(package->sections[DEBUG_CU_INDEX]);
    uint16_t version = (uint16_t)cursor_fixed(&in, 4);
    uint64_t column_count = cursor_fixed(&in, 4);
    uint64_t row_count = cursor_fixed(&in, 4);
    uint64_t slot_count = cursor_fixed(&in, 4);
    in.failed |= column_count > 16;
    struct cursor ids = cursor_over(cursor_take(&in, 8 * slot_count));
    struct cursor rows = cursor_over(cursor_take(&in, 4 * slot_count));
    struct span columns = cursor_take(&in, 4 * column_count);
    struct span offsets = cursor_take(&in, 4 * column_count * row_count);
    struct span sizes = cursor_take(&in, 4 * column_count * row_count);
    int r = 0;
    for (uint64_t slot = 0; slot < slot_count && !in.failed && r == 0; slot++) {
        uint64_t id = cursor_fixed(&ids, 8);
        uint64_t row = cursor_fixed(&rows, 4);
        if (row == 0)
            continue;
        struct debug_info unit = borrow(package);
        struct cursor column = cursor_over(columns);
        struct cursor offset = cursor_at(offsets, 4 * column_count * (row - 1));
        struct cursor size = cursor_at(sizes, 4 * column_count * (row - 1));
        for (uint64_t i = 0; i < column_count; i++) {
            enum debug_section section = section_of_column(cursor_fixed(&column, 4), version);
            uint64_t start = cursor_fixed(&offset, 4);
            uint64_t length = cursor_fixed(&size, 4);
            if (section == DEBUG_SECTION_COUNT)
                continue;
            struct cursor part = cursor_at(package->sections[section], start);
            unit.sections[section] = cursor_take(&part, length);
            in.failed |= part.failed || size.failed;
        }
        r = add_unit(units, id, unit);
    }
    return in.failed ? error_set(err, -EINVAL, "a .dwp file's .debug_cu_index is damaged") : r;
}

static int add_single(struct split_units *units, const struct debug_info *file, struct error *err) {
    AUTO(debug_info) struct debug_info view = borrow(file);
    int r = debug_info_open(&view, NULL, err);
    for (struct unit unit = {0}; r == 0 && (r = debug_info_next(&view, &unit, err)) > 0;)
        r = unit.type == DW_UT_split_compile ? add_unit(units, unit.split_id, borrow(file)) : 0;
    return r;
}

int split_units_add(struct split_units *units, const struct elf_file *file, struct error *err) {
    if (vector_extend(&units->files, units->files.count + 1) < 0)
        return -ENOMEM;
    struct debug_info *info = vector_last(&units->files);
    int r = debug_info_load(file, info, err);
    if (r < 0 || !info->is_split || info->sections[DEBUG_INFO].size == 0)
        return r;
    return (info->sections[DEBUG_CU_INDEX].size ? add_package : add_single)(units, info, err);
}

void split_units_cleanup(struct split_units *units) {
    VECTOR_EACH (file, &units->files)
        debug_info_cleanup(file);
    vector_cleanup(&units->files);
    vector_cleanup(&units->units);
    id_map_cleanup(&units->by_id);
}

static struct span from(struct span section, uint64_t offset) {
    struct cursor in = cursor_at(section, offset);
    return cursor_take(&in, in.rest.size);
}

int split_units_open(const struct split_units *units, const struct debug_info *main,
                     struct unit *skeleton, struct debug_info *ret, struct unit *ret_unit,
                     struct error *err) {
    uint32_t index = id_map_find(&units->by_id, skeleton->split_id);
    if (index == ID_NONE)
        return 0;
    *ret = units->units.items[index];
    /* The linker had to see these, so they stayed with the skeleton. */
    Dwarf_Die *root = &skeleton->root;
    ret->sections[DEBUG_ADDR] =
        from(main->sections[DEBUG_ADDR], die_number(root, DW_AT_addr_base, DW_AT_GNU_addr_base));
    ret->sections[DEBUG_RANGES] =
        from(main->sections[DEBUG_RANGES], die_number(root, DW_AT_GNU_ranges_base, 0));
    int r = debug_info_open(ret, NULL, err);
    *ret_unit = (struct unit){0};
    while (r >= 0 && (r = debug_info_next(ret, ret_unit, err)) > 0 &&
           (ret_unit->type != DW_UT_split_compile || ret_unit->split_id != skeleton->split_id))
        continue;
    return r;
}
