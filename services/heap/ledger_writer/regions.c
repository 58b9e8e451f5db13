#include "services/heap/ledger_writer/regions.h"

#include "libs/base/vector.h"
#include "services/heap/ledger_writer/pages.h"

enum {
    PAGE_BYTES = 4096,
    FIRST_CAPACITY = 128,
};

void regions_cleanup(struct regions *regions) {
    pages_free(regions->items, regions->capacity * sizeof(*regions->items));
    *regions = (struct regions){0};
}

static uint64_t whole_pages(uint64_t size) {
    return (size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

/* The first region that starts below an address. */
static size_t first_below(const struct regions *regions, uint64_t address) {
    return COUNT_LEADING(i, regions->count, regions->items[i].address >= address);
}

static bool insert(struct regions *regions, size_t place, struct block region) {
    if (regions->count == regions->capacity) {
        size_t capacity = regions->items ? 2 * regions->capacity : FIRST_CAPACITY;
        struct regions grown = {pages_new(capacity * sizeof(region)), regions->count, capacity};
        if (!grown.items)
            return false;
        if (regions->items)
            memcpy(grown.items, regions->items, regions->count * sizeof(region));
        regions_cleanup(regions);
        *regions = grown;
    }
    struct block *item = &regions->items[place];
    memmove(item + 1, item, (regions->count++ - place) * sizeof(region));
    *item = region;
    return true;
}

/* One piece of a mapping has its count. */
static void cut(struct regions *regions, struct ledger *ledger, size_t place, uint64_t start,
                uint64_t end, bool ends_life, int64_t now_ns) {
    struct block *item = &regions->items[place];
    struct block gone = *item, upper = *item;
    uint64_t lower_bytes = start > item->address ? start - item->address : 0;
    upper.address = end;
    upper.bytes = item->address + item->bytes > end ? item->address + item->bytes - end : 0;
    gone.bytes -= lower_bytes + upper.bytes;
    if (lower_bytes > 0) {
        item->bytes = lower_bytes;
        upper.probability = 0;
        if (upper.bytes > 0 && !insert(regions, place, upper))
            gone.bytes += upper.bytes;
    } else if (upper.bytes > 0) {
        *item = upper;
    } else {
        memmove(item, item + 1, (--regions->count - place) * sizeof(*item));
    }
    bool has_gone = lower_bytes + upper.bytes == 0;
    gone.probability = has_gone ? gone.probability : 0;
    ledger_count_free(ledger, ACCOUNT_MAPPED, &gone, ends_life, now_ns);
}

static void remove_range(struct regions *regions, struct ledger *ledger, uint64_t start,
                         uint64_t size, bool ends_life, int64_t now_ns) {
    uint64_t end = start + whole_pages(size);
    while (end > start) {
        size_t place = first_below(regions, end);
        if (place >= regions->count ||
            regions->items[place].address + regions->items[place].bytes <= start)
            return;
        cut(regions, ledger, place, start, end, ends_life, now_ns);
    }
}

void regions_remove(struct regions *regions, struct ledger *ledger, uint64_t address, uint64_t size,
                    int64_t now_ns) {
    remove_range(regions, ledger, address, size, true, now_ns);
}

void regions_add(struct regions *regions, struct ledger *ledger, struct block region,
                 int64_t now_ns) {
    regions_remove(regions, ledger, region.address, region.bytes, now_ns);
    region.bytes = whole_pages(region.bytes);
    if (region.bytes > 0 && insert(regions, first_below(regions, region.address), region))
        ledger_count_allocation(ledger, ACCOUNT_MAPPED, &region, now_ns);
    else
        ledger->header->lost_count++;
}

void regions_move(struct regions *regions, struct ledger *ledger, uint64_t from, uint64_t old_size,
                  uint64_t to, uint64_t size, int64_t now_ns) {
    size_t place = first_below(regions, from + 1);
    struct block region = place < regions->count ? regions->items[place] : (struct block){0};
    remove_range(regions, ledger, from, old_size, false, now_ns);
    if (from - region.address < region.bytes)
        regions_add(regions, ledger, block_of(to, size, 1, region.stack, region.born_ns), now_ns);
    else
        regions_remove(regions, ledger, to, size, now_ns);
}
