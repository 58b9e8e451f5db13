#include "libs/symbols/line_table.h"

#include <dwarf.h>
#include <inttypes.h>

#include "libs/base/cleanup.h"

struct machine {
    struct line_table *table;
    struct line_header *header;
    uint64_t address;
    uint64_t file;
    uint32_t line;
    uint32_t column;
    bool has_started;
    bool is_live;
    size_t first_row;
};

static struct machine new_sequence(struct line_table *table, struct line_header *header) {
    return (struct machine){table, header, .file = 1, .line = 1, .first_row = table->rows.count};
}

struct range {
    uint32_t start;
    uint32_t end;
};

static int compare_ranges(const void *a, const void *b) {
    return COMPARE(((const struct range *)a)->start, ((const struct range *)b)->start);
}

/* A sequence may run on through the padding between two of its unit's ranges, which has no line. */
static int find_holes(struct line_table *table, Dwarf_Die *root) {
    id_map_cleanup(&table->holes);
    AUTO(vector) VECTOR(struct range) ranges = {0};
    Dwarf_Addr base, start, end;
    int r = 0;
    for (ptrdiff_t next = 0; r == 0 && (next = dwarf_ranges(root, next, &base, &start, &end)) > 0;)
        if (code_range_holds(table->code, start, end))
            r = vector_add(&ranges, (uint32_t)(start - table->code.base),
                           (uint32_t)(end - table->code.base));
    vector_sort(&ranges, compare_ranges);
    for (size_t i = 1; i < ranges.count && r == 0; i++)
        if (ranges.items[i - 1].end < ranges.items[i].start)
            r = id_map_set(&table->holes, ranges.items[i].start, ranges.items[i - 1].end);
    return r;
}

static int add_gap_before(struct machine *m, uint32_t offset) {
    struct line_table *table = m->table;
    uint32_t start =
        table->rows.count > m->first_row ? id_map_find(&table->holes, offset) : ID_NONE;
    return start != ID_NONE && start >= vector_last(&table->rows)->offset
               ? vector_add(&table->rows, .offset = start)
               : 0;
}

static int add_row(struct machine *m) {
    struct line_table *table = m->table;
    bool is_in_code = code_range_holds(table->code, m->address, m->address + 1);
    m->is_live |= !m->has_started && is_in_code;
    m->has_started = true;
    if (!m->is_live || !is_in_code)
        return 0;
    struct index_row row = {(uint32_t)(m->address - table->code.base),
                            line_header_path(m->header, m->file, table->strings), m->line,
                            m->column};
    /* Of the rows at one address, the last describes its instruction. */
    struct index_row hidden = {0};
    while (table->rows.count > m->first_row && vector_last(&table->rows)->offset >= row.offset)
        hidden = table->rows.items[--table->rows.count];
    bool keeps_hidden = row.line == 0 && hidden.line > 0 && hidden.offset == row.offset;
    return add_gap_before(m, row.offset) ?: (keeps_hidden ? vector_push(&table->rows, hidden) : 0) ?: vector_push(&table->rows, row);
}

static int end_sequence(struct machine *m) {
    struct line_table *table = m->table;
    uint64_t end = m->address - table->code.base;
    while (table->rows.count > m->first_row &&
           (vector_last(&table->rows)->offset >= end || end > table->code.size))
        table->rows.count--;
    size_t first = m->first_row;
    *m = new_sequence(table, m->header);
    if (table->rows.count == first)
        return 0;
    return vector_add(&table->sequences, table->rows.items[first].offset, (uint32_t)end, first,
                      table->rows.count - first);
}

static int run_extended(struct machine *m, struct cursor in) {
    uint64_t opcode = cursor_fixed(&in, 1);
    if (opcode == DW_LNE_set_address)
        m->address = cursor_fixed(&in, in.rest.size);
    return opcode == DW_LNE_end_sequence ? end_sequence(m) : 0;
}

static void advance(struct machine *m, uint64_t instruction_count) {
    m->address += instruction_count * m->header->instruction_bytes;
}

static int run_standard(struct machine *m, uint8_t opcode, struct cursor *in) {
    const struct line_header *header = m->header;
    switch (opcode) {
    case 0:
        return run_extended(m, cursor_over(cursor_sized(in)));
    case DW_LNS_copy:
        return add_row(m);
    case DW_LNS_advance_pc:
        advance(m, cursor_number(in));
        break;
    case DW_LNS_advance_line:
        m->line += (uint32_t)cursor_signed(in);
        break;
    case DW_LNS_set_file:
        m->file = cursor_number(in);
        break;
    case DW_LNS_set_column:
        m->column = (uint32_t)cursor_number(in);
        break;
    case DW_LNS_const_add_pc:
        advance(m, (uint64_t)(UINT8_MAX - header->opcode_base) / header->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        m->address += cursor_fixed(in, 2);
        break;
    default:
        for (int i = 0; i < ((const uint8_t *)header->operand_counts.data)[opcode - 1]; i++)
            cursor_number(in);
    }
    return 0;
}

int line_table_add(struct line_table *table, Dwarf_Die *root, struct line_header *header,
                   struct error *err) {
    struct machine m = new_sequence(table, header);
    struct cursor in = cursor_over(header->program);
    int r = find_holes(table, root);
    while (r == 0 && in.rest.size > 0 && !in.failed) {
        uint8_t opcode = (uint8_t)cursor_fixed(&in, 1);
        if (opcode < header->opcode_base) {
            r = run_standard(&m, opcode, &in);
            continue;
        }
        int step = opcode - header->opcode_base;
        advance(&m, (uint64_t)(step / header->line_range));
        m.line += (uint32_t)(header->line_base + step % header->line_range);
        r = add_row(&m);
    }
    if (in.failed)
        return error_set(err, -EINVAL, "a damaged program at byte %" PRIu64 " of .debug_line",
                         header->offset);
    return r;
}

static int compare_sequences(const void *left, const void *right) {
    const struct line_sequence *a = left;
    const struct line_sequence *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->first_row, b->first_row);
}

void line_table_write(struct line_table *table, struct buffer *out) {
    vector_sort(&table->sequences, compare_sequences);
    buffer_reserve(out, (table->rows.count + table->sequences.count) * sizeof(struct index_row));
    struct index_row gap = {0};
    VECTOR_EACH (sequence, &table->sequences) {
        if (sequence->start < gap.offset)
            continue;
        buffer_append(out, &table->rows.items[sequence->first_row],
                      sequence->row_count * sizeof(gap));
        gap.offset = sequence->end;
        buffer_append(out, &gap, sizeof(gap));
    }
}

void line_table_cleanup(struct line_table *table) {
    vector_cleanup(&table->rows);
    vector_cleanup(&table->sequences);
    id_map_cleanup(&table->holes);
}
