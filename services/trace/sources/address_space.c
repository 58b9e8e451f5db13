#include "services/trace/sources/address_space.h"

#include <string.h>

int address_space_map(address_space *space, struct region region) {
    if (!vector_reserve(space, 2))
        return -ENOMEM;
    struct region *items = space->items;
    size_t first = COUNT_LEADING(i, space->count, items[i].end <= region.start);
    size_t after = COUNT_LEADING(i, space->count, items[i].start < region.end);
    struct region parts[3];
    size_t count = 0;
    if (first < after && items[first].start < region.start) {
        parts[count] = items[first];
        parts[count++].end = region.start;
    }
    parts[count++] = region;
    if (first < after && items[after - 1].end > region.end) {
        parts[count] = items[after - 1];
        parts[count].file_offset += region.end - parts[count].start;
        parts[count++].start = region.end;
    }
    memmove(items + first + count, items + after, (space->count - after) * sizeof(*items));
    memcpy(items + first, parts, count * sizeof(*items));
    space->count += first + count - after;
    return 0;
}

int address_space_copy(address_space *to, const address_space *from) {
    to->count = 0;
    int r = vector_extend(to, from->count);
    if (r == 0 && from->count > 0)
        memmove(to->items, from->items, from->count * sizeof(*from->items));
    return r;
}

const struct region *address_space_find(const address_space *space, uint64_t address) {
    size_t before = COUNT_LEADING(i, space->count, space->items[i].end <= address);
    return before < space->count && space->items[before].start <= address ? &space->items[before]
                                                                          : NULL;
}
