/* Memory that is released all at once. Zero is an empty arena; AUTO(arena) releases one. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    size_t total_bytes;
};

void arena_cleanup(struct arena *arena);

/* These return NULL when out of memory. */
void *arena_new_array(struct arena *arena, size_t count, size_t item_size); /* zeroed */
char *arena_strndup(struct arena *arena, const char *text, size_t length);
char *arena_strdup(struct arena *arena, const char *text);
