/* All that is needed to name a binary's addresses, in one block of bytes that can be stored.
 *
 * index_builder.h makes the bytes. An open index is only read, so any thread may use it. Addresses
 * are those that the linker gave, as `nm` prints them. Names are mangled and valid UTF-8, and
 * last as long as the bytes do. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/error.h"
#include "libs/symbols/elf_file.h"

struct binary_facts {
    uint64_t code_bytes;
    uint64_t kernel_text; /* the address of _text, from which a kernel is moved at boot */
    uint32_t code_file;   /* among those that it was built from; UINT32_MAX if none had the code */
    uint32_t xray_function_count;
    uint32_t missing_file_count; /* of split units, and dwz's supplement */
    uint32_t has_debug_info;
    struct build_id build_id;
};

struct symbol_index {
    struct binary_facts facts;
    /* Private. */
    uint64_t base;
    struct span tables[8];
};

/* The bytes must be aligned as malloc's are. Returns -EBADMSG for those of another version. */
int symbol_index_open(struct span bytes, struct symbol_index *ret, struct error *err);

/* Where a byte of the file is loaded. Returns false if it is no code. */
bool symbol_index_locate(const struct symbol_index *index, uint64_t file_offset, uint64_t *ret);

/* For an id from 1 to `xray_function_count`. */
uint64_t symbol_index_xray_address(const struct symbol_index *index, uint32_t id);

struct symbol {
    uint64_t address;
    uint64_t size;
    const char *name;
};

/* The function around an address. Returns false if there is none. */
bool symbol_index_find(const struct symbol_index *index, uint64_t address, struct symbol *ret);
/* Each in turn. Returns false past the last. */
bool symbol_index_at(const struct symbol_index *index, size_t place, struct symbol *ret);

/* What is unknown is empty or 0. */
struct frame {
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t column;
};

enum {
    MAX_INLINE_FRAMES = 256,
};

/* Fills in the inlined calls at an address from the innermost on, and last the function that holds
 * them. Returns their number, which is at least 1. */
size_t symbol_index_frames(const struct symbol_index *index, uint64_t address,
                           struct frame ret[MAX_INLINE_FRAMES]);

/* The function that starts at an address, with the place of its first instruction in its own
 * source. Where that instruction is of no line, it is the line that opens the function. */
struct frame symbol_index_entry(const struct symbol_index *index, uint64_t address);
