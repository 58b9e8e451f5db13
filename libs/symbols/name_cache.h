/* The names of one index, each demangled once. Safe for any thread.
 *
 * A name is demangled when it is first asked for, and then kept with the index. Demangled templates
 * are several times the size of the index, and an import needs few of them. */
#pragma once

#include "libs/base/arena.h"

struct name_cache;
struct name_cache *name_cache_new(size_t max_bytes);
void name_cache_free(struct name_cache *cache); /* accepts NULL */

/* `name` lies in the index. The result is valid UTF-8, and lasts as long as the index, the cache
 * and `spare` do, which takes it once the cache is full. Returns NULL when out of memory. */
const char *name_cache_demangle(struct name_cache *cache, const char *name, struct arena *spare);
