#include "services/heap/ledger_writer/blocks.h"

#include "services/heap/ledger_writer/pages.h"

enum {
    FIRST_SIZE = 128,
};

void blocks_cleanup(struct blocks *blocks) {
    pages_free(blocks->slots, blocks->size * sizeof(*blocks->slots));
    *blocks = (struct blocks){0};
}

static size_t home_of(const struct blocks *blocks, uint64_t address) {
    return (address * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (blocks->size - 1);
}

static size_t probe(const struct blocks *blocks, uint64_t address) {
    size_t i = home_of(blocks, address);
    while (blocks->slots[i].address && blocks->slots[i].address != address)
        i = (i + 1) & (blocks->size - 1);
    return i;
}

static bool grow(struct blocks *blocks) {
    size_t size = blocks->slots ? 2 * blocks->size : FIRST_SIZE;
    struct blocks grown = {pages_new(size * sizeof(struct block)), size, blocks->count};
    if (!grown.slots)
        return false;
    for (size_t i = 0; blocks->slots && i < blocks->size; i++)
        if (blocks->slots[i].address)
            grown.slots[probe(&grown, blocks->slots[i].address)] = blocks->slots[i];
    blocks_cleanup(blocks);
    *blocks = grown;
    return true;
}

bool blocks_put(struct blocks *blocks, const struct block *block) {
    if (blocks->count >= blocks->size / 4 * 3 && !grow(blocks))
        return false;
    blocks->slots[probe(blocks, block->address)] = *block;
    blocks->count++;
    return true;
}

bool blocks_take(struct blocks *blocks, uint64_t address, struct block *ret) {
    size_t hole = blocks->count ? probe(blocks, address) : 0;
    if (blocks->count == 0 || !blocks->slots[hole].address)
        return false;
    *ret = blocks->slots[hole];
    /* Each later block of the run moves up, unless that would put it before its home. */
    size_t mask = blocks->size - 1;
    for (size_t i = (hole + 1) & mask; blocks->slots[i].address; i = (i + 1) & mask) {
        if (((i - home_of(blocks, blocks->slots[i].address)) & mask) >= ((i - hole) & mask)) {
            blocks->slots[hole] = blocks->slots[i];
            hole = i;
        }
    }
    blocks->slots[hole].address = 0;
    blocks->count--;
    return true;
}
