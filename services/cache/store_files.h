/* Writing, measuring and removing the files of layout.h. `dir_fd` is KILN_DIR. Directories are made
 * when first needed, so removing any of them under a running daemon only empties the cache. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/staged_file.h"

int store_files_stage(int dir_fd, struct staged_file *file);
int store_files_commit(struct staged_file *file, const char *path);
/* Both, for bytes that are in memory. */
int store_files_write(int dir_fd, const char *path, struct span bytes);

struct usage {
    uint64_t file_count;
    uint64_t bytes;
};

/* Adds up the files below `area`, and with `remove` deletes them. */
int store_files_sweep(int dir_fd, const char *area, bool remove, struct usage *usage);
