/* The header of a unit's line program, for DWARF 2 to 5. Private to this library. */
#pragma once

#include "libs/base/string_table.h"
#include "libs/base/vector.h"
#include "libs/symbols/debug_info.h"

/* Zero has no files and no program. AUTO(line_header) releases one. */
struct line_header {
    uint64_t offset; /* in .debug_line */
    uint8_t instruction_bytes;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    struct span operand_counts;
    struct span program;

    const char *unit_directory;
    VECTOR(const char *) directories;
    VECTOR(struct line_file {
        const char *name;
        uint64_t directory;
        uint32_t id; /* of its path, once that is needed */
    })
    files;
};

/* A unit without a line program is no error. */
int line_header_read(const struct debug_info *info, const struct debug_info *supplement,
                     Dwarf_Die *root, struct line_header *ret, struct error *err);
void line_header_cleanup(struct line_header *header);

/* The id of a file's whole path, or 0. */
uint32_t line_header_path(struct line_header *header, uint64_t file, struct string_table *strings);
