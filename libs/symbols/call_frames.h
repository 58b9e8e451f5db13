/* Finds the entries of a binary's call frame information: .eh_frame, and then .debug_frame unless
 * that is compressed. It trusts nothing in them. */
#pragma once

#include "libs/base/vector.h"
#include "libs/symbols/elf_file.h"

struct frame_place {
    uint64_t start, end;
    uint64_t offset; /* of its entry */
};

struct frame_section {
    struct span bytes;
    uint64_t address;
    bool is_debug;
    uint8_t address_bytes;
    bool is_listed;
    VECTOR(struct frame_place) places;
};

struct call_frames {
    struct frame_section sections[2];
};

/* The file's bytes must outlive it. */
void call_frames_init(struct call_frames *frames, const struct elf_file *file);
void call_frames_cleanup(struct call_frames *frames);

/* An FDE, with what its CIE says. */
struct frame_entry {
    const struct frame_section *section;
    uint64_t start, end;
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t encoding; /* of addresses */
    bool has_extras;
    bool is_signal;
    struct span common_program;
    struct span program;
};

/* The first call lists the entries. */
bool call_frames_find(struct call_frames *frames, uint64_t address, struct frame_entry *ret);

/* Reads an address in one of the DW_EH_PE encodings. The cursor is within the section. */
uint64_t frame_section_address(const struct frame_section *section, struct cursor *in,
                               uint8_t encoding);
