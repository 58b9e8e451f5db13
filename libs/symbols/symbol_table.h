/* The functions that a binary's symbol tables name. */
#pragma once

#include "libs/base/vector.h"
#include "libs/symbols/elf_file.h"

/* Zero is an empty one. AUTO(symbol_table) releases one. */
struct symbol_table {
    VECTOR(struct table_symbol {
        uint64_t address;
        uint64_t size;
        struct span name; /* in the file */
        uint8_t rank;     /* of its claim to the address */
        bool has_size;
        bool is_stub; /* of the procedure linkage table, which leads to `name` */
    })
    symbols;
    uint64_t kernel_text;
};

int symbol_table_add_elf(struct symbol_table *table, const struct elf_file *file);
/* For the text of /proc/kallsyms, without its modules. Returns -EINVAL for other text. */
int symbol_table_add_kernel(struct symbol_table *table, struct span text, struct error *err);

/* Sorts them, and keeps one name for each address: global before local before weak, then with the
 * fewest leading underscores, then the longest. One without a size runs up to the next. */
void symbol_table_finish(struct symbol_table *table);
void symbol_table_cleanup(struct symbol_table *table);
