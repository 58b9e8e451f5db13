/* A disk's objects in the order of their use, with their sizes. Private to this library, and safe
 * for any thread. The files are the truth: whoever finds that it errs corrects it. */
#pragma once

#include "libs/blobstore/blobstore.h"

struct disk_index;
struct disk_index *disk_index_new(struct blob_counters *counters);
void disk_index_free(struct disk_index *index);

/* Makes it the latest to be used. Returns whether its file is due to get `now_secs` as its mtime,
 * from which the next start learns the order. */
bool disk_index_use(struct disk_index *index, const char *key, uint64_t size, uint32_t now_secs);
void disk_index_forget(struct disk_index *index, const char *key);
/* After objects were added in no order, with their mtimes. */
void disk_index_sort(struct disk_index *index);

/* Forgets the least recently used, and gives its key. Returns the room that it took, or 0. */
uint64_t disk_index_take_oldest(struct disk_index *index, char *ret_key);
uint64_t disk_index_bytes(struct disk_index *index);

/* The room that a file takes. */
static inline uint64_t disk_footprint(uint64_t size) {
    return size == 0 ? 4096 : (size + 4095) / 4096 * 4096;
}
