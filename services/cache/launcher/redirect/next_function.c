/* The library's own exec_call_find_next, which does without dlsym.
 *
 * Before glibc 2.34 dlsym is in libdl, so the library would have to bring that into every program.
 * Loading it is a quarter of all that `kiln build` adds to a program's start. This looks where
 * dlsym(RTLD_NEXT) would: in the libraries that the loader's list has after this one. */
#include <link.h>
#include <string.h>

#include "libs/preload/exec_calls.h"

enum {
    /* In a symbol's version: it is kept only for programs that were linked against it. */
    OLD_VERSION = 0x8000,
};

/* The loader has added the base address to most of these, but not to all. */
static const void *find_table(const struct link_map *map, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (const void *)(entry->d_un.d_ptr +
                                  (entry->d_un.d_ptr < map->l_addr ? map->l_addr : 0));
    return NULL;
}

/* Returns NULL unless the symbol with this index is the definition that is wanted. */
static void *take_symbol(const struct link_map *map, uint32_t index, const char *name) {
    const ElfW(Sym) *symbol = (const ElfW(Sym) *)find_table(map, DT_SYMTAB) + index;
    const char *names = find_table(map, DT_STRTAB);
    const ElfW(Versym) *versions = find_table(map, DT_VERSYM);
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
        (versions && (versions[index] & OLD_VERSION)) || strcmp(names + symbol->st_name, name) != 0)
        return NULL;
    return (void *)(map->l_addr + symbol->st_value);
}

/* The table has four numbers, a filter, the buckets, and a hash for each symbol. The lowest bit of
 * a hash marks the last of its bucket. */
static void *find_by_gnu_hash(const struct link_map *map, const uint32_t *table, const char *name) {
    uint32_t hash = 5381, bucket_count = table[0], first_hashed = table[1];
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(table + 4) + table[2]);
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t its_hash = buckets[bucket_count + index - first_hashed];
        void *function = (its_hash | 1) == (hash | 1) ? take_symbol(map, index, name) : NULL;
        if (function || (its_hash & 1))
            return function;
    }
    return NULL;
}

/* Few libraries have only the older table. Its second number is that of the symbols. */
static void *find_in(const struct link_map *map, const char *name) {
    const uint32_t *table = find_table(map, DT_GNU_HASH);
    if (table)
        return find_by_gnu_hash(map, table, name);
    table = find_table(map, DT_HASH);
    void *function = NULL;
    for (uint32_t index = 0; table && index < table[1] && !function; index++)
        function = take_symbol(map, index, name);
    return function;
}

void *exec_call_find_next(const char *name) {
    const struct link_map *map = _r_debug.r_map;
    while (map && map->l_ld != _DYNAMIC)
        map = map->l_next;
    void *function = NULL;
    while (map && !function && (map = map->l_next))
        function = find_in(map, name);
    return function;
}
