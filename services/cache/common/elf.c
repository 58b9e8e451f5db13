#include "services/cache/common/elf.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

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
