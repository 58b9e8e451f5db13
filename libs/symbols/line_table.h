/* The source position of each address, from the units' line programs. Private to this library.
 *
 * libdw sorts a unit's rows together, which mixes those of dropped functions into live ones. So the
 * programs are run here, a sequence at a time. */
#pragma once

#include "libs/symbols/code_range.h"
#include "libs/symbols/index_format.h"
#include "libs/symbols/line_header.h"

/* Set `code` and `strings`, and leave the rest zero. AUTO(line_table) releases one. */
struct line_table {
    struct code_range code;
    struct string_table *strings;
    VECTOR(struct index_row) rows;
    VECTOR(struct line_sequence {
        uint32_t start;
        uint32_t end;
        size_t first_row;
        size_t row_count;
    })
    sequences;
    struct id_map holes; /* the start of each, by its end */
};

int line_table_add(struct line_table *table, Dwarf_Die *root, struct line_header *header,
                   struct error *err);
/* Appends the rows of an index. Of sequences that overlap, the first one counts. */
void line_table_write(struct line_table *table, struct buffer *out);
void line_table_cleanup(struct line_table *table);
