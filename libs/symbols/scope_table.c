#include "libs/symbols/scope_table.h"

#include <dwarf.h>
#include <inttypes.h>

#include "libs/base/cleanup.h"

enum {
    MAX_DEPTH = 1024,
};

struct walk {
    struct scope_table *table;
    uint64_t split_base;
    struct line_header *files;
    struct error *err;
};

/* What one pass over an entry's attributes finds. */
struct description {
    Dwarf_Attribute origin;
    uint64_t call_file;
    uint64_t call_line;
    uint64_t call_column;
};

static int note_attribute(Dwarf_Attribute *attribute, void *context) {
    struct description *description = context;
    if (attribute->code == DW_AT_abstract_origin)
        description->origin = *attribute;
    else if (attribute->code == DW_AT_call_file)
        dwarf_formudata(attribute, &description->call_file);
    else if (attribute->code == DW_AT_call_line)
        dwarf_formudata(attribute, &description->call_line);
    else if (attribute->code == DW_AT_call_column)
        dwarf_formudata(attribute, &description->call_column);
    return DWARF_CB_OK;
}

static uint32_t add_name(struct scope_table *table, Dwarf_Die *die) {
    static const unsigned choices[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *name = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(choices) && !name; i++)
        name = dwarf_formstring(dwarf_attr_integrate(die, choices[i], &(Dwarf_Attribute){0}));
    return string_table_add(table->strings, span_of_text(name ?: ""));
}

static uint32_t find_name(struct scope_table *table, Dwarf_Die *die, Dwarf_Attribute *origin) {
    Dwarf_Die target;
    uint32_t *known = origin->code && dwarf_formref_die(origin, &target)
                          ? id_map_at(&table->names, (uintptr_t)target.addr)
                          : NULL;
    if (!known)
        return add_name(table, die);
    return *known == ID_NONE ? *known = add_name(table, &target) : *known;
}

/* Returns how many it has in the code. */
static int add_ranges(const struct walk *walk, Dwarf_Die *die) {
    struct scope_table *table = walk->table;
    /* libdw does not know that a split unit's lists count from its skeleton's address. */
    uint64_t list_base =
        walk->split_base && dwarf_hasattr(die, DW_AT_ranges) ? walk->split_base : 0;
    Dwarf_Addr base = 0, start, end;
    int count = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        start += base ? 0 : list_base;
        end += base ? 0 : list_base;
        if (!code_range_holds(table->code, start, end))
            continue;
        if (vector_add(&table->ranges, (uint32_t)(start - table->code.base),
                       (uint32_t)(end - table->code.base), (uint32_t)table->scopes.count) < 0)
            return -ENOMEM;
        count++;
    }
    return count;
}

/* Returns 1 if it has code that no other unit has described, and is now the last scope. */
static int add_scope(const struct walk *walk, Dwarf_Die *die, uint32_t parent) {
    struct scope_table *table = walk->table;
    size_t first = table->ranges.count;
    int r = add_ranges(walk, die);
    if (r <= 0)
        return r;
    if (parent == ID_NONE) {
        uint32_t *owner = id_map_at(&table->function_starts, table->ranges.items[first].start);
        if (!owner || *owner != ID_NONE) {
            table->ranges.count = first;
            return owner ? 0 : -ENOMEM;
        }
        *owner = (uint32_t)table->scopes.count;
    }
    struct description call = {0};
    dwarf_getattrs(die, note_attribute, &call, 0);
    uint32_t name = find_name(table, die, &call.origin);
    uint32_t file =
        parent == ID_NONE ? 0 : line_header_path(walk->files, call.call_file, table->strings);
    return vector_add(&table->scopes, parent, name, file, (uint32_t)call.call_line,
                      (uint32_t)call.call_column)
               ?: 1;
}

static int visit_children(const struct walk *walk, Dwarf_Die *die, uint32_t scope, unsigned depth);

static int visit(const struct walk *walk, Dwarf_Die *die, uint32_t scope, unsigned depth) {
    int r;
    switch (dwarf_tag(die)) {
    case DW_TAG_subprogram:
        if (dwarf_hasattr(die, DW_AT_declaration))
            return 0;
        r = add_scope(walk, die, ID_NONE);
        break;
    case DW_TAG_inlined_subroutine:
        if ((r = scope == ID_NONE ? 0 : add_scope(walk, die, scope)) == 0)
            return 0;
        break;
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
        return visit_children(walk, die, scope, depth);
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return visit_children(walk, die, ID_NONE, depth);
    default:
        return 0;
    }
    scope = r > 0 ? (uint32_t)walk->table->scopes.count - 1 : ID_NONE;
    return r < 0 ? r : visit_children(walk, die, scope, depth);
}

static int visit_children(const struct walk *walk, Dwarf_Die *die, uint32_t scope, unsigned depth) {
    Dwarf_Die child;
    int status = depth < MAX_DEPTH ? dwarf_child(die, &child) : 1;
    for (; status == 0; status = dwarf_siblingof(&child, &child)) {
        int r = visit(walk, &child, scope, depth + 1);
        if (r < 0)
            return r;
    }
    if (status < 0)
        return error_set(walk->err, -EINVAL,
                         "a damaged entry after byte %" PRIu64 " of .debug_info: %s",
                         dwarf_dieoffset(die), dwarf_errmsg(-1));
    return 0;
}

int scope_table_add(struct scope_table *table, Dwarf_Die *root, uint64_t split_base,
                    struct line_header *files, struct error *err) {
    return visit_children(&(struct walk){table, split_base, files, err}, root, ID_NONE, 0);
}

void scope_table_forget_entries(struct scope_table *table) {
    id_map_cleanup(&table->names);
}

static int compare_ranges(const void *left, const void *right) {
    const struct scope_range *a = left;
    const struct scope_range *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->scope, b->scope);
}

typedef VECTOR(struct scope_range) range_stack;

/* Ends the open ranges that do not reach past `offset`. */
static void close_until(range_stack *open, uint32_t offset, struct buffer *out) {
    while (open->count > 0 && vector_last(open)->end <= offset) {
        uint32_t end = vector_last(open)->end;
        while (open->count > 0 && vector_last(open)->end <= end)
            open->count--;
        struct index_stretch rest = {end, open->count ? vector_last(open)->scope : ID_NONE};
        buffer_append(out, &rest, sizeof(rest));
    }
}

void scope_table_write_stretches(struct scope_table *table, struct buffer *out) {
    vector_sort(&table->ranges, compare_ranges);
    AUTO(vector) range_stack open = {0};
    VECTOR_EACH (range, &table->ranges) {
        close_until(&open, range->start, out);
        out->failed |= vector_push(&open, *range) < 0;
        buffer_append(out, &(struct index_stretch){range->start, range->scope},
                      sizeof(struct index_stretch));
    }
    close_until(&open, UINT32_MAX, out);
}

void scope_table_cleanup(struct scope_table *table) {
    vector_cleanup(&table->scopes);
    vector_cleanup(&table->ranges);
    id_map_cleanup(&table->function_starts);
    id_map_cleanup(&table->names);
}
