/* The sampled blocks that are alive, by address. Zero is an empty table. It never calls malloc. */
#pragma once

#include "services/heap/ledger_writer/ledger.h"

struct blocks {
    struct block *slots; /* the address of an empty one is 0 */
    size_t size;
    size_t count;
};
void blocks_cleanup(struct blocks *blocks);

/* No block has its address yet. Returns false when out of memory. */
bool blocks_put(struct blocks *blocks, const struct block *block);
/* Removes one. Returns false if there is none. */
bool blocks_take(struct blocks *blocks, uint64_t address, struct block *ret);
