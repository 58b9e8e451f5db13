#include "libs/base/id_map.h"

#include <errno.h>
#include <stdlib.h>

void id_map_cleanup(struct id_map *map) {
    free(map->slots);
    *map = (struct id_map){0};
}

bool id_map_grow(struct id_map *map) {
    struct id_map larger = {.count = map->count, .capacity = map->capacity * 2 ?: 16};
    if (!(larger.slots = calloc(larger.capacity, sizeof(*larger.slots))))
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].is_taken)
            *id_map_probe(&larger, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = larger;
    return true;
}

int id_map_set(struct id_map *map, uint64_t key, uint32_t id) {
    uint32_t *slot = id_map_at(map, key);
    if (!slot)
        return -ENOMEM;
    *slot = id;
    return 0;
}
