/* Values that are costly to load and never change, kept in memory for any thread. Those that nobody
 * holds are dropped beyond a size, the least recently used first. */
#pragma once

#include <stddef.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"

struct memo;
struct memo *memo_new(size_t max_bytes, void (*free_value)(void *value));
void memo_free(struct memo *memo); /* after its items; accepts NULL */

/* A hold on a value. */
struct memo_item;
void *memo_item_value(const struct memo_item *item);
void memo_item_free(struct memo_item *item); /* accepts NULL */
DEFINE_AUTO(memo_item)

typedef int memo_loader(const void *context, void **ret, size_t *ret_bytes, struct error *err);

/* Of threads that want one key at once, one loads it and the others wait. */
int memo_get(struct memo *memo, const char *key, memo_loader *load, const void *context,
             struct memo_item **ret, struct error *err);
