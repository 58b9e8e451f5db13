/* A look into 64-bit ELF files of this machine's byte order. Any other file has no sections. */
#pragma once

#include <elf.h>
#include <stdbool.h>

/* Calls `visit` for each section until it returns true. Returns 1 if it did, 0 if it never did, or
 * -ENOEXEC if the file is not such an ELF file. Long names are cut short. */
typedef bool elf_visitor(void *context, int fd, const char *name, const Elf64_Shdr *section);
int elf_find_section(int fd, elf_visitor *visit, void *context);
