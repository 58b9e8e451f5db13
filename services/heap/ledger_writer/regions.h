/* A process's anonymous mappings, which unlike blocks can be given back in part. Each change is
 * entered in the ledger's ACCOUNT_MAPPED. Zero is none. It never calls malloc. */
#pragma once

#include <sys/mman.h>

#include "services/heap/ledger_writer/ledger.h"

struct regions {
    struct block *items; /* by descending address, as the kernel hands them out */
    size_t count;
    size_t capacity;
};
void regions_cleanup(struct regions *regions);

/* Address space that is only reserved takes no memory. */
static inline bool regions_count_mapping(int protection, int flags) {
    return (flags & MAP_ANONYMOUS) && protection != PROT_NONE;
}

/* It replaces what was there. Sizes are rounded up to pages. */
void regions_add(struct regions *regions, struct ledger *ledger, struct block region,
                 int64_t now_ns);
void regions_remove(struct regions *regions, struct ledger *ledger, uint64_t address, uint64_t size,
                    int64_t now_ns);
/* For an mremap that succeeded. A region keeps its stack and its age. */
void regions_move(struct regions *regions, struct ledger *ledger, uint64_t from, uint64_t old_size,
                  uint64_t to, uint64_t size, int64_t now_ns);
