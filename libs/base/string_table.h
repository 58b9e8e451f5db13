/* Strings, each once, that end in NUL and lie in one buffer. A string's id is its offset, and that
 * of "" is 0. Zero is an empty table; AUTO(string_table) releases one. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/id_map.h"

struct string_table {
    struct buffer bytes; /* `failed` when out of memory, or past 2 GiB */
    struct id_map ids;   /* by hash */
};

/* The text ends at its first NUL, if it has one. Returns 0 after a failure. */
uint32_t string_table_add(struct string_table *table, struct span text);
void string_table_cleanup(struct string_table *table);

/* It lasts until the next string is added. */
static inline const char *string_table_text(const struct string_table *table, uint32_t id) {
    return id ? (const char *)table->bytes.data + id : "";
}
