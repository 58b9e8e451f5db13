#include "services/cache/action/elf.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/mapping.h"

static bool read_section(int fd, const Elf64_Ehdr *header, uint64_t index, Elf64_Shdr *ret) {
    return pread(fd, ret, sizeof(*ret), (off_t)(header->e_shoff + index * sizeof(*ret))) ==
           sizeof(*ret);
}

int elf_find_section(int fd, elf_visitor *visit, void *context) {
    Elf64_Ehdr header;
    Elf64_Shdr first;
    Elf64_Shdr names;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || !header.e_shoff ||
        !read_section(fd, &header, 0, &first) ||
        /* Counts that do not fit the header are in the first section. */
        !read_section(fd, &header,
                      header.e_shstrndx == SHN_XINDEX ? first.sh_link : header.e_shstrndx, &names))
        return -ENOEXEC;
    for (uint64_t i = 1; i < (header.e_shnum ?: first.sh_size); i++) {
        Elf64_Shdr section;
        char name[32] = "";
        if (!read_section(fd, &header, i, &section) ||
            pread(fd, name, sizeof(name) - 1, (off_t)(names.sh_offset + section.sh_name)) < 0)
            return -ENOEXEC;
        if (visit(context, fd, name, &section))
            return 1;
    }
    return 0;
}

struct wanted_section {
    const char *name;
    Elf64_Shdr header;
};

static bool is_wanted(void *context, int fd, const char *name, const Elf64_Shdr *section) {
    struct wanted_section *wanted = context;
    wanted->header = *section;
    return strcmp(name, wanted->name) == 0;
}

/* Maps the file into `file`, unless that is done. The result lies there; it is empty on failure. */
static struct span map_section(int fd, const char *name, struct mapping *file) {
    struct wanted_section wanted = {.name = name};
    if (elf_find_section(fd, is_wanted, &wanted) <= 0 ||
        (!file->bytes.size && mapping_of_fd(fd, file) < 0))
        return (struct span){0};
    struct cursor in = cursor_at(file->bytes, wanted.header.sh_offset);
    return cursor_take(&in, wanted.header.sh_size);
}

int elf_section_has(int fd, const char *section, const char *const *strings) {
    AUTO(mapping) struct mapping file = {0};
    struct span bytes = map_section(fd, section, &file);
    if (bytes.size == 0)
        return -ENOEXEC;
    for (; *strings; strings++)
        if (span_contains(bytes, *strings))
            return 1;
    return 0;
}

int elf_has_dynamic_name(int fd, bool (*test)(const char *name)) {
    AUTO(mapping) struct mapping file = {0};
    struct span names = map_section(fd, ".dynstr", &file);
    struct cursor symbols = cursor_over(map_section(fd, ".dynsym", &file));
    if (names.size == 0 || symbols.rest.size == 0)
        return -ENOEXEC;
    /* A name may be the end of another, so the strings alone would not show it. */
    while (symbols.rest.size >= sizeof(Elf64_Sym)) {
        Elf64_Sym symbol;
        cursor_copy(&symbols, &symbol, sizeof(symbol));
        struct cursor name = cursor_at(names, symbol.st_name);
        if (test(cursor_text(&name)))
            return 1;
    }
    return 0;
}

void elf_visit_needed(int fd, void (*visit)(void *context, const char *name), void *context) {
    AUTO(mapping) struct mapping file = {0};
    struct span names = map_section(fd, ".dynstr", &file);
    struct cursor entries = cursor_over(map_section(fd, ".dynamic", &file));
    while (entries.rest.size >= sizeof(Elf64_Dyn)) {
        Elf64_Dyn entry;
        cursor_copy(&entries, &entry, sizeof(entry));
        struct cursor name = cursor_at(names, entry.d_un.d_val);
        if (entry.d_tag == DT_NEEDED)
            visit(context, cursor_text(&name));
    }
}
