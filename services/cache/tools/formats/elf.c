/* ELF of either class and byte order. action/elf.h looks deeper, into this machine's programs. */
#include <elf.h>
#include <errno.h>

#include "services/cache/tools/formats/section.h"

struct elf {
    struct span file;
    size_t address_bytes;
    bool is_big_endian;
    uint64_t table_offset;
    uint64_t entry_bytes;
};

static uint64_t read_number(const struct elf *elf, struct cursor *in, size_t size) {
    uint64_t number = cursor_fixed(in, size);
    return elf->is_big_endian ? __builtin_bswap64(number) >> (64 - 8 * size) : number;
}

/* Fails `in` if the entry is out of bounds. */
static Elf64_Shdr read_entry(const struct elf *elf, uint64_t index, struct cursor *in) {
    struct cursor entry = cursor_at(elf->file, elf->table_offset);
    entry.failed |= index > UINT32_MAX;
    cursor_take(&entry, index * elf->entry_bytes);
    Elf64_Shdr header = {0};
    header.sh_name = (uint32_t)read_number(elf, &entry, 4);
    header.sh_type = (uint32_t)read_number(elf, &entry, 4);
    header.sh_flags = read_number(elf, &entry, elf->address_bytes);
    header.sh_addr = read_number(elf, &entry, elf->address_bytes);
    header.sh_offset = read_number(elf, &entry, elf->address_bytes);
    header.sh_size = read_number(elf, &entry, elf->address_bytes);
    header.sh_link = (uint32_t)read_number(elf, &entry, 4);
    in->failed |= entry.failed;
    return header;
}

static struct span content_of(const struct elf *elf, const Elf64_Shdr *header, struct cursor *in) {
    if (header->sh_type == SHT_NOBITS)
        return span_of_text("");
    return object_part(elf->file, header->sh_offset, header->sh_size, in);
}

/* Takes the header of a compressed section off its bytes. */
static void read_compression(const struct elf *elf, struct section *section) {
    struct cursor in = cursor_over(section->bytes);
    uint64_t type = read_number(elf, &in, 4);
    cursor_take(&in, elf->address_bytes - 4); /* padding */
    section->unpacked_bytes = read_number(elf, &in, elf->address_bytes);
    cursor_take(&in, elf->address_bytes); /* the alignment */
    section->bytes = in.rest;
    section->is_encoded = in.failed || (type != COMPRESSION_ZLIB && type != COMPRESSION_ZSTD);
    section->compression = section->is_encoded ? COMPRESSION_NONE : (enum compression)type;
}

int elf_has_section(struct span file, section_test *test, const void *context) {
    struct cursor in = cursor_over(file);
    unsigned char ident[EI_NIDENT];
    cursor_copy(&in, ident, sizeof(ident));
    if (memcmp(ident, ELFMAG, SELFMAG) != 0 ||
        (ident[EI_CLASS] != ELFCLASS32 && ident[EI_CLASS] != ELFCLASS64) ||
        (ident[EI_DATA] != ELFDATA2LSB && ident[EI_DATA] != ELFDATA2MSB))
        return -ENOEXEC;
    bool is_wide = ident[EI_CLASS] == ELFCLASS64;
    struct elf elf = {file, is_wide ? 8 : 4, .is_big_endian = ident[EI_DATA] == ELFDATA2MSB};
    cursor_take(&in, 8 + 2 * elf.address_bytes); /* from e_type to e_phoff */
    elf.table_offset = read_number(&elf, &in, elf.address_bytes);
    cursor_take(&in, 10); /* from e_flags to e_phnum */
    elf.entry_bytes = read_number(&elf, &in, 2);
    uint64_t count = read_number(&elf, &in, 2);
    uint64_t names_index = read_number(&elf, &in, 2);
    if (!elf.table_offset || elf.entry_bytes != (is_wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr)))
        return -ENOEXEC;

    /* Numbers that do not fit the header are in the first entry. */
    Elf64_Shdr first = read_entry(&elf, 0, &in);
    count = count ?: first.sh_size;
    Elf64_Shdr table =
        read_entry(&elf, names_index == SHN_XINDEX ? first.sh_link : names_index, &in);
    struct span names = content_of(&elf, &table, &in);
    in.failed |= count == 0;
    for (uint64_t i = 1; i < count && !in.failed; i++) {
        Elf64_Shdr header = read_entry(&elf, i, &in);
        struct section section = {.bytes = content_of(&elf, &header, &in)};
        if (header.sh_flags & SHF_COMPRESSED)
            read_compression(&elf, &section);
        struct cursor name = cursor_at(names, header.sh_name);
        section_set_name(&section, span_of_text(cursor_text(&name)));
        in.failed |= name.failed;
        if (!in.failed && test(context, &section))
            return 1;
    }
    return in.failed ? -ENOEXEC : 0;
}
