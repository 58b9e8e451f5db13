/* What archives have brought under one key. The store does not look into the items: they are
 * records of archive/records.h.
 *
 * Its file is a checksummed one (checksummed_file.h), "KILNIMPS", version 1. The body is whether
 * the key is retired, and then the kind, the id and the sized bytes of each item, in the encodings
 * of buffer.h. */
#pragma once

#include "services/cache/daemon/store/entry_list.h"

struct imported_item {
    uint64_t kind;
    struct checksum id; /* an item takes the place of one with the same id */
    struct span bytes;
};

/* AUTO(imported_list) releases one. */
struct imported_list {
    struct buffer file;
    bool is_retired; /* then it has no items, and takes none */
    size_t count;
    struct imported_item items[MAX_ENTRIES]; /* the latest first */
};

void imported_list_cleanup(struct imported_list *list);
/* NULL if there is none with that id. */
const struct imported_item *imported_list_find(const struct imported_list *list,
                                               struct checksum id);

/* These are for local_store.c, whose header describes them. `dir_fd` is KILN_DIR. */
void imported_list_load(int dir_fd, const struct digest *key, struct imported_list *ret);
/* Returns the size of the file. */
int64_t imported_list_add(int dir_fd, const struct digest *key, const struct imported_item *item);
int imported_list_retire(int dir_fd, const struct digest *key);
