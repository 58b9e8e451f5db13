/* Where the probes go in a file that has an allocator, or mmap. */
#pragma once

#include "libs/base/vector.h"
#include "libs/symbols/elf_file.h"
#include "libs/symbols/unwinder.h"
#include "services/heap/probe/events.h"

/* Zero is none. AUTO(vector) releases one. They are in the order of their kinds, so that no entry
 * is probed before the return that ends it. */
typedef VECTOR(struct site {
    uint64_t offset;     /* in the file */
    union cookie cookie; /* without its process */
}) site_list;

/* Finds none unless it has an allocator. Returns -EPERM for a sanitizer's: that looks at its return
 * address, which a probe would replace. */
int sites_find(const struct elf_file *file, struct unwinder *unwinder, site_list *sites);
