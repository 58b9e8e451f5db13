/* A hash table from 64-bit keys to 32-bit ids, for loops in which uthash's allocation for each item
 * would be most of the cost. Zero is an empty one; AUTO(id_map) releases one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ID_NONE UINT32_MAX

struct id_map_slot {
    uint64_t key;
    uint32_t id;
    bool is_taken;
};

struct id_map {
    struct id_map_slot *slots;
    size_t count;
    size_t capacity;
};

void id_map_cleanup(struct id_map *map);

static inline uint64_t id_pair(uint32_t a, uint32_t b) {
    return (uint64_t)a << 32 | b;
}

/* Behind the two below. */
bool id_map_grow(struct id_map *map);
static inline struct id_map_slot *id_map_probe(const struct id_map *map, uint64_t key) {
    uint64_t hash = (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t i = hash >> 32;; i++) {
        struct id_map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->is_taken || slot->key == key)
            return slot;
    }
}

static inline uint32_t id_map_find(const struct id_map *map, uint64_t key) {
    const struct id_map_slot *slot = map->slots ? id_map_probe(map, key) : NULL;
    return slot && slot->is_taken ? slot->id : ID_NONE;
}

/* Where the key's id is, until the next call. For a new key that is ID_NONE. Returns NULL when out
 * of memory. */
static inline uint32_t *id_map_at(struct id_map *map, uint64_t key) {
    if (map->count >= map->capacity / 2 && !id_map_grow(map))
        return NULL;
    struct id_map_slot *slot = id_map_probe(map, key);
    if (!slot->is_taken) {
        slot->key = key;
        slot->id = ID_NONE;
        slot->is_taken = true;
        map->count++;
    }
    return &slot->id;
}

/* Returns 0 or -ENOMEM. */
int id_map_set(struct id_map *map, uint64_t key, uint32_t id);
