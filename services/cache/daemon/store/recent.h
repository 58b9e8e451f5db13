/* A short list of the latest items under a key. They are hints: losing one costs a miss, or a less
 * exact cause.
 *
 * Its file is a sealed one (sealed_file.h), "KILNLIST", version 1. The body is the sized items. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/digest.h"

enum {
    MAX_RECENT = 8,
};

/* AUTO(recent) releases one. */
struct recent {
    struct buffer file;
    size_t count;
    struct span items[MAX_RECENT]; /* the latest first */
};

/* A missing or damaged file is an empty list. */
void recent_load(int dir_fd, const char *area, const struct digest *key, struct recent *ret);
void recent_cleanup(struct recent *recent);

/* Makes it the only item. Takes no lock, so a thread of low priority may call it. */
void recent_set(int dir_fd, const char *area, const struct digest *key, struct span item);

/* Puts the item first. Returns the number of bytes written. */
size_t recent_add(int dir_fd, const char *area, const struct digest *key, struct span item);
