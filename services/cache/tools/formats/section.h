/* What the readers of the formats in object.h have in common. */
#pragma once

#include "libs/base/buffer.h"

enum {
    SECTION_NAME_BYTES = 48,
};

/* These are ELF's numbers. */
enum compression {
    COMPRESSION_NONE,
    COMPRESSION_ZLIB,
    COMPRESSION_ZSTD,
};

struct section {
    char name[SECTION_NAME_BYTES]; /* a longer one is cut short */
    struct span bytes;
    enum compression compression; /* of `bytes` */
    uint64_t unpacked_bytes;
    /* By its format's own account, it is in some other form that is beyond a search for strings. */
    bool is_encoded;
};

typedef bool section_test(const void *context, const struct section *section);

/* Returns 1 if a section passes the test, 0 if none does, or -ENOEXEC if the file is no object of
 * that format. */
typedef int section_search(struct span file, section_test *test, const void *context);
section_search elf_has_section, coff_has_section, mach_o_has_section, wasm_has_section;

/* The name ends at a NUL, if it has one. */
void section_set_name(struct section *section, struct span name);
/* The part of `file` at `offset`. Fails `in` if that is out of bounds. */
struct span object_part(struct span file, uint64_t offset, uint64_t size, struct cursor *in);
