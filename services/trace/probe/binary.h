/* The file whose functions are probed. It stays open, so that the probes go into the very file that
 * was read, even if a build replaces it meanwhile. */
#pragma once

#include <limits.h>

#include "libs/base/flags.h"
#include "libs/base/mapping.h"
#include "libs/symbols/elf_file.h"

/* Start with `fd` at -1, and set `debug_dirs`. AUTO(binary) releases one. */
struct binary {
    int fd;
    const struct flag_list *debug_dirs;
    char path[PATH_MAX]; /* absolute */
    char fd_path[32];
    uint64_t inode;
    struct mapping mapping;
    struct elf_file file;
};

int binary_open(struct binary *binary, const char *path, struct error *err);
void binary_cleanup(struct binary *binary);

/* What is loaded at a link-time address. Empty unless the file holds all of it. */
struct span binary_bytes_at(const struct binary *binary, uint64_t address, uint64_t size);
/* Where in the file those bytes are. */
uint64_t binary_offset_of(const struct binary *binary, uint64_t address);
