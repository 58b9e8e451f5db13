/* DWARF sections, and libdw over any set of them. Private to this library.
 *
 * libdw never gets a file. It would follow the paths in it, which on a server are a client's; and
 * version 0.188 reads neither zstd sections nor packages of split units. */
#pragma once

#include <elfutils/libdw.h>

#include "libs/symbols/elf_file.h"

enum debug_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_LINE_STR,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_LINE,
    DEBUG_CU_INDEX,
    DEBUG_SECTION_COUNT,
};

/* Zero holds nothing. AUTO(debug_info) releases one. */
struct debug_info {
    const struct elf_file *file;
    bool is_split; /* the sections are those of a .dwo or .dwp file */
    struct span sections[DEBUG_SECTION_COUNT];
    void *unpacked[DEBUG_SECTION_COUNT];
    Elf *elf;
    Dwarf *dwarf; /* once it is open */
};

/* Finds the sections, and unpacks those that are compressed. The file must outlive them. */
int debug_info_load(const struct elf_file *file, struct debug_info *ret, struct error *err);
/* `supplement` is open, and has what dwz moved out of this file; or is NULL. */
int debug_info_open(struct debug_info *info, const struct debug_info *supplement,
                    struct error *err);
void debug_info_cleanup(struct debug_info *info);

struct unit {
    Dwarf_CU *handle;
    Dwarf_Die root;
    Dwarf_Half version;
    uint8_t type;      /* DW_UT_* */
    uint64_t split_id; /* of a skeleton, and of its split unit */
};

/* Moves on to the next unit, or from zeros to the first. Returns 1, 0 after the last, or -EINVAL.
 */
int debug_info_next(const struct debug_info *info, struct unit *unit, struct error *err);

/* Of the entry's own attribute, or of the other if it lacks that. NULL or 0 if it has neither. */
const char *die_text(Dwarf_Die *die, unsigned attribute, unsigned other);
uint64_t die_number(Dwarf_Die *die, unsigned attribute, unsigned other);
