/* Split DWARF: the units of .dwo and .dwp files, by their ids. Private to this library. */
#pragma once

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "libs/symbols/debug_info.h"

/* Zero holds none. AUTO(split_units) releases them. */
struct split_units {
    VECTOR(struct debug_info) files;
    VECTOR(struct debug_info) units; /* parts of those */
    struct id_map by_id;
};

/* The file must outlive them. One that holds no split units is no error. */
int split_units_add(struct split_units *units, const struct elf_file *file, struct error *err);
void split_units_cleanup(struct split_units *units);

/* Opens the other half of a skeleton of `main`. Returns 1, or 0 if it is not among them. */
int split_units_open(const struct split_units *units, const struct debug_info *main,
                     struct unit *skeleton, struct debug_info *ret, struct unit *ret_unit,
                     struct error *err);
