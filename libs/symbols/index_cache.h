/* Binaries' indexes, each built once. Safe for any thread.
 *
 * An index is taken from the first of these that has it:
 *
 *  1. Memory, which also keeps the names that have been demangled.
 *  2. The object indexes-1/NAME of a store on this machine. One that is damaged or of another
 *     version counts as missing.
 *  3. An indexer (indexer.h), of which only a few run at once. Its result goes into the store.
 *
 * Names are demangled when they are first asked for, and not when the index is built. Demangled
 * templates are several times the size of the index, and one import needs few of them. */
#pragma once

#include "libs/base/memo.h"
#include "libs/blobstore/blobstore.h"
#include "libs/symbols/index.h"
#include "libs/symbols/indexer.h"
#include "libs/symbols/name_cache.h"

/* What it points to must outlive the cache. */
struct index_cache_options {
    const char *dir; /* for files with no name */
    struct blobstore *store;
    size_t max_memory_bytes;
    unsigned max_indexers;
    uint64_t *built_count;
    /* Optional. Finds something in an index that is too costly to look for at each use. */
    const void *(*derive)(const struct symbol_index *index);
};

struct index_cache;
int index_cache_new(const struct index_cache_options *options, struct index_cache **ret);
void index_cache_free(struct index_cache *cache); /* accepts NULL */

/* Where an index comes from, when it is not in memory. */
struct index_source {
    /* Of its object. It must differ whenever the files do. */
    char name[2 * 32 + 1];
    /* None, if the binary has gone. The index is then looked for only by the alias. */
    struct indexer_files files;
    /* Optional. The key of an object that leads to the index which was built last with this alias.
     */
    struct blob_key alias;
};

/* Fills in a source that is zero. What that points to must last until index_cache_get returns. */
typedef int index_locator(void *context, struct index_source *ret);

struct cached_index {
    struct symbol_index index;
    struct name_cache *names;
    const void *derived; /* what `derive` gave */

    /* Private. The bytes are in one of these. */
    struct mapping built;
    void *read;
};

/* The item's value is a struct cached_index. `locate` is called only if memory has nothing under
 * `key`. Returns -ENOENT if there are neither files nor a stored index. */
int index_cache_get(struct index_cache *cache, const char *key, index_locator *locate,
                    void *context, struct memo_item **ret, struct error *err);
