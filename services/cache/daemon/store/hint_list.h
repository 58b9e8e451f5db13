/* A short list of the latest items under a key. They are hints: losing one costs a miss, or a less
 * exact cause.
 *
 * Its file is a checksummed one (checksummed_file.h), "KILNLIST", version 1. The body is the sized
 * items. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/digest.h"

enum {
    MAX_HINTS = 8,
};

/* AUTO(hint_list) releases one. */
struct hint_list {
    struct buffer file;
    size_t count;
    struct span items[MAX_HINTS]; /* the latest first */
};

void hint_list_cleanup(struct hint_list *hints);

/* These are for local_store.c, whose header describes them. `dir_fd` is KILN_DIR. */
void hint_list_load(int dir_fd, const char *area, const struct digest *key, struct hint_list *ret);
void hint_list_set(int dir_fd, const char *area, const struct digest *key, struct span item);
/* Returns the number of bytes written. */
size_t hint_list_add(int dir_fd, const char *area, const struct digest *key, struct span item);
