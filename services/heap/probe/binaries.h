/* The programs and libraries that the probed processes map. Each is read once. */
#pragma once

#include <sys/stat.h>

#include "libs/base/mapping.h"
#include "services/heap/probe/sites.h"

struct binary {
    struct stat status;
    char *path; /* as its first process saw it */
    struct mapping mapping;
    struct elf_file file;
    struct unwinder *unwinder;
    bool is_checker; /* of a sanitizer, or of Valgrind */
    site_list sites; /* none unless it has an allocator */
    /* With sites it stays open, so that the probes go into the very file that was read. */
    int fd;
};

/* Zero is none. AUTO(binaries) releases them. */
struct binaries {
    VECTOR(struct binary *) list;
};
void binaries_cleanup(struct binaries *binaries);

/* The file that a process knows as `path`, and has mapped from `start` to `end` unless those are 0.
 * Returns NULL if it cannot be read, or is not for x86-64. */
struct binary *binaries_open(struct binaries *binaries, uint32_t process_id, const char *path,
                             uint64_t start, uint64_t end);

/* What to take from an address in a mapping of its code to get the linker's. */
uint64_t binary_find_bias(const struct binary *binary, uint64_t start, uint64_t end,
                          uint64_t offset);

/* Visits what the loader would load for a program, as far as it can be known beforehand. */
typedef int library_visitor(void *context, const char *path);
int binaries_visit_libraries(const char *program, library_visitor *visit, void *context);
