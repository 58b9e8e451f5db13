#include "libs/heap_ledger/allocators.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

enum {
    MAX_NAMES = 2,
};

/* What a row leaves out is NULL. */
static const struct allocator {
    const char *prefix;
    const char *entry_points[MAX_NAMES];
    const char *api_endings[MAX_NAMES];
    const char *library; /* how its file's name starts */
    const char *library_mark;
} allocators[] = {
    /* Any that takes the place of the C library's. */
    {.entry_points = {"malloc"}},
    {
        .prefix = "je_",
        .entry_points = {"je_malloc", "je_mallocx"},
        .api_endings = {"allocx"},
        .library = "libjemalloc",
        .library_mark = "mallctl",
    },
    /* jemalloc, as Rust's crates build it. */
    {.prefix = "_rjem_", .entry_points = {"_rjem_malloc", "_rjem_mallocx"}},
    {
        .prefix = "mi_",
        .entry_points = {"mi_malloc", "mi_malloc_aligned"},
        .api_endings = {"mi_malloc", "mi_free"},
        .library = "libmimalloc",
        .library_mark = "mi_malloc",
    },
    {
        .prefix = "tc_",
        .entry_points = {"tc_malloc"},
        .api_endings = {"tc_malloc", "tc_free"},
        .library = "libtcmalloc",
        .library_mark = "tc_malloc",
    },
    {.prefix = "dl", .entry_points = {"dlmalloc"}},
    {.prefix = "rp", .entry_points = {"rpmalloc"}},
    /* snmalloc, as Rust's crate builds it. Its functions do not take the standard arguments. */
    {.entry_points = {"sn_rust_alloc"}},
};

const char *allocator_skip_prefix(const char *symbol) {
    for (size_t i = 0; i < ARRAY_SIZE(allocators); i++) {
        const char *prefix = allocators[i].prefix;
        if (prefix && text_after(symbol, prefix))
            return symbol + strlen(prefix);
    }
    return symbol;
}

bool allocator_is_entry_point(const char *symbol) {
    for (size_t i = 0; i < ARRAY_SIZE(allocators); i++) {
        const char *const *entry_points = allocators[i].entry_points;
        for (size_t at = 0; at < MAX_NAMES && entry_points[at]; at++)
            if (strcmp(symbol, entry_points[at]) == 0)
                return true;
    }
    return false;
}

bool allocator_api_is_named_in(struct span names) {
    for (size_t i = 0; names.size > 0 && i < ARRAY_SIZE(allocators); i++) {
        const char *const *endings = allocators[i].api_endings;
        for (size_t at = 0; at < MAX_NAMES && endings[at]; at++)
            if (memmem(names.data, names.size, endings[at], strlen(endings[at]) + 1))
                return true;
    }
    return false;
}

const char *allocator_mark_of_library(const char *file_name) {
    for (size_t i = 0; i < ARRAY_SIZE(allocators); i++)
        if (allocators[i].library && text_after(file_name, allocators[i].library))
            return allocators[i].library_mark;
    return NULL;
}
