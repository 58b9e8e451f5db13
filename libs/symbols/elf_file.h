/* An ELF file in memory, read by libelf: little-endian, of 32 or 64 bits. */
#pragma once

#include <gelf.h>

#include "libs/base/buffer.h"
#include "libs/base/error.h"

enum {
    MAX_BUILD_ID_BYTES = 32,
};

/* In hexadecimal; empty if there is none. */
struct build_id {
    char text[2 * MAX_BUILD_ID_BYTES + 1];
};
struct build_id build_id_of_bytes(struct span bytes);
/* From ELF notes that are aligned to 4 bytes. */
struct build_id build_id_of_notes(struct span notes);
/* Old versions of perf cut or pad every build id that they record to 20 bytes. */
bool build_id_matches(const char *recorded, const char *actual);

/* AUTO(elf_file) releases one. */
struct elf_file {
    struct span bytes;
    Elf *elf;
    GElf_Ehdr header;
    size_t names_index;
};

bool elf_is_magic(struct span bytes);
/* The bytes must outlive it. Returns -EINVAL if they are no such file, or one that is cut off. */
int elf_file_open(struct span bytes, struct elf_file *ret, struct error *err);
void elf_file_cleanup(struct elf_file *file);

struct elf_section {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name;
    struct span bytes; /* as in the file; none in a separate debug file, for what is loaded */
};

/* Moves on to the next section, or from zeros to the first. Returns false after the last. */
bool elf_file_next(const struct elf_file *file, struct elf_section *section);
/* All zeros if there is none. */
struct elf_section elf_file_section(const struct elf_file *file, const char *name);

struct build_id elf_file_build_id(const struct elf_file *file);
/* Whether it holds instructions, as a separate debug file does not. */
bool elf_file_has_code(const struct elf_file *file);
bool elf_file_has_dwarf(const struct elf_file *file);
/* Their size, which stripping leaves as it is. */
uint64_t elf_file_code_bytes(const struct elf_file *file);

/* Gives the next loaded, executable segment from `*index` on. Returns false after the last. */
bool elf_file_next_segment(const struct elf_file *file, size_t *index, GElf_Phdr *ret);
