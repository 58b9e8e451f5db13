/* A look into 64-bit ELF files of this machine's byte order. Any other file has no sections. */
#pragma once

#include <elf.h>
#include <stdbool.h>

/* Calls `visit` for each section until it returns true. Returns 1 if it did, 0 if it never did, or
 * -ENOEXEC if the file is not such an ELF file. Long names are cut short. */
typedef bool elf_visitor(void *context, int fd, const char *name, const Elf64_Shdr *section);
int elf_find_section(int fd, elf_visitor *visit, void *context);

/* These return 1 or 0, or -ENOEXEC if the file is not such an ELF file, or has no such section. */

/* Whether the section holds any of the strings, of which the last is NULL. */
int elf_section_has(int fd, const char *section, const char *const *strings);

/* Whether `test` holds for the name of any dynamic symbol. */
int elf_has_dynamic_name(int fd, bool (*test)(const char *name));

/* Calls `visit` for each library that the file needs. */
void elf_visit_needed(int fd, void (*visit)(void *context, const char *name), void *context);
