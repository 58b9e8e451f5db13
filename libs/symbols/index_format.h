/* The bytes of an index: the header, then its tables in their order, each padded to 8 bytes.
 * Private to this library. An index is only ever a cache, in the byte order of its machine.
 *
 * An `offset` is an address minus `base`; a name or a file is an offset into the strings. */
#pragma once

#include "libs/symbols/index.h"

#define INDEX_MAGIC "KILNSYM\1"

enum index_table {
    TABLE_SEGMENTS,
    TABLE_XRAY, /* for each id, from 1 on, its function's address as a uint64_t */
    TABLE_SYMBOLS,
    TABLE_ROWS,
    TABLE_SCOPES,
    TABLE_STRETCHES,
    TABLE_STRINGS,
    TABLE_COUNT,
};

struct index_header {
    char magic[8];
    uint64_t base;
    uint64_t sizes[TABLE_COUNT]; /* in bytes */
    struct binary_facts facts;
};

struct index_segment {
    uint64_t file_offset;
    uint64_t size;
    uint64_t address;
};

/* These three are sorted by offset. Symbols do not share one. */
struct index_symbol {
    uint32_t offset;
    uint32_t size;
    uint32_t name;
};

/* It holds up to the next one. File 0 marks a gap. One of line 0 may follow another at its offset,
 * as where clang starts a function. */
struct index_row {
    uint32_t offset;
    uint32_t file;
    uint32_t line;
    uint32_t column;
};

/* The innermost scope, up to the next stretch. ID_NONE marks a gap. */
struct index_stretch {
    uint32_t offset;
    uint32_t scope;
};

/* A function, or a call that was inlined into the scope `parent`, which comes before it. */
struct index_scope {
    uint32_t parent;
    uint32_t name;
    uint32_t call_file;
    uint32_t call_line;
    uint32_t call_column;
};
