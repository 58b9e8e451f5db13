/* Functions and inlined calls with their addresses, from one walk over each unit's entries. Private
 * to this library. */
#pragma once

#include "libs/symbols/code_range.h"
#include "libs/symbols/index_format.h"
#include "libs/symbols/line_header.h"

/* Set `code` and `strings`, and leave the rest zero. AUTO(scope_table) releases one. */
struct scope_table {
    struct code_range code;
    struct string_table *strings;
    VECTOR(struct index_scope) scopes;
    VECTOR(struct scope_range {
        uint32_t start;
        uint32_t end;
        uint32_t scope;
    })
    ranges;
    struct id_map function_starts;
    struct id_map names; /* by where the entry that has one lies in memory */
};

/* `split_base` is the lowest address of a split unit's skeleton, and else 0. */
int scope_table_add(struct scope_table *table, Dwarf_Die *root, uint64_t split_base,
                    struct line_header *files, struct error *err);
/* Before the entries that it has seen leave memory. */
void scope_table_forget_entries(struct scope_table *table);

/* Appends the stretches of an index. */
void scope_table_write_stretches(struct scope_table *table, struct buffer *out);
void scope_table_cleanup(struct scope_table *table);
