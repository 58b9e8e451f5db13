#include "services/trace/probe/binary.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"

static int map_file(struct binary *binary, const char *path) {
    struct stat status;
    binary->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (binary->fd < 0 || fstat(binary->fd, &status) < 0)
        return negative_errno();
    binary->inode = status.st_ino;
    snprintf(binary->fd_path, sizeof(binary->fd_path), "/proc/self/fd/%d", binary->fd);
    if (readlink(binary->fd_path, binary->path, sizeof(binary->path) - 1) < 0)
        return negative_errno();
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return 0;
    /* Shared, since a private mapping would show the breakpoints of other tracers. */
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, binary->fd, 0);
    if (data == MAP_FAILED)
        return negative_errno();
    binary->mapping.bytes = (struct span){data, (size_t)status.st_size};
    return 0;
}

int binary_open(struct binary *binary, const char *path, struct error *err) {
    int r = map_file(binary, path);
    if (r < 0)
        return error_wrap(err, r, "open %s", path);
    if (!elf_is_magic(binary->mapping.bytes))
        return error_set(
            err, -EINVAL,
            "%s is not an ELF file; name the program or library to probe with --binary", path);
    if ((r = elf_file_open(binary->mapping.bytes, &binary->file, err)) < 0)
        return error_wrap(err, r, "%s", path);
    const GElf_Ehdr *header = &binary->file.header;
    if (header->e_machine != EM_X86_64 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        (header->e_type != ET_EXEC && header->e_type != ET_DYN) ||
        !elf_file_has_code(&binary->file))
        return error_set(err, -EINVAL, "%s is not a program or shared library for x86-64", path);
    return 0;
}

void binary_cleanup(struct binary *binary) {
    elf_file_cleanup(&binary->file);
    mapping_cleanup(&binary->mapping);
    fd_cleanup(&binary->fd);
}

struct span binary_bytes_at(const struct binary *binary, uint64_t address, uint64_t size) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++) {
        uint64_t distance = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || distance >= segment.p_filesz ||
            size > segment.p_filesz - distance)
            continue;
        struct cursor in = cursor_at(binary->mapping.bytes, segment.p_offset);
        cursor_take(&in, distance);
        return cursor_take(&in, size);
    }
    return (struct span){0};
}

uint64_t binary_offset_of(const struct binary *binary, uint64_t address) {
    return (uintptr_t)binary_bytes_at(binary, address, 1).data -
           (uintptr_t)binary->mapping.bytes.data;
}
