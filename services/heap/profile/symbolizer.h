/* The indexes of this machine's binaries. Safe for any thread.
 *
 * Its cache keeps them by build id, so a binary that has been seen once can be named after it has
 * gone:
 *
 *     indexes-1/SUM   an index, by a checksum of the binary's id and the sizes of its files
 *     ids/ID          the latest such key
 */
#pragma once

#include "libs/base/flags.h"
#include "libs/symbols/index_cache.h"

/* All of it must outlive the symbolizer. */
struct symbolizer_options {
    const char *dir; /* for files with no name */
    struct blobstore *cache;
    const struct flag_list *debug_dirs;
    uint64_t *built_count;
};

struct symbolizer;
int symbolizer_new(const struct symbolizer_options *options, struct symbolizer **ret);
void symbolizer_free(struct symbolizer *symbolizer); /* accepts NULL */

/* A program or library, as a process saw it. */
struct module_file {
    const char *path;
    struct build_id build_id; /* or else: */
    uint64_t file_bytes;
    int64_t modified_ns;
    uint32_t process_id; /* through whose root directory it may be found */
};

/* The item's value is a struct cached_index. Returns -ENOENT if that very file is nowhere to be
 * found. */
int symbolizer_open(struct symbolizer *symbolizer, const struct module_file *file,
                    struct memo_item **ret, struct error *err);

/* The function which shows that the binary has an allocator inside, or NULL. */
static inline const char *symbolizer_allocator_of(const struct cached_index *symbols) {
    return symbols->derived;
}
