/* Writing, reading and walking the files of layout.h. `dir_fd` is KILN_DIR. Directories are made
 * when first needed, so removing any of them under a running daemon only empties the cache. */
#pragma once

#include <sys/stat.h>

#include "libs/base/buffer.h"
#include "libs/base/staged_file.h"
#include "services/cache/daemon/store/usage.h"

/* To be ended with staged_file_commit_deep. */
int store_files_stage(int dir_fd, struct staged_file *file);
/* Stages and commits bytes that are in memory. */
int store_files_write(int dir_fd, const char *path, struct span bytes);

/* For reading. That does not count as a use. */
int store_files_open(int dir_fd, const char *path);

/* A file's own times say when it was last used, so the order of eviction needs no index: nothing
 * can be damaged or out of date, and a restart loads nothing. */
void store_files_touch(int dir_fd, const char *path);
int64_t store_files_last_use_ns(const struct stat *status);

struct stored_file {
    const char *path; /* relative to KILN_DIR */
    struct stat status;
};
/* Calls `visit` for each file below `area`, until it returns a negative number. */
typedef int stored_file_visitor(void *context, const struct stored_file *file);
int store_files_visit(int dir_fd, const char *area, stored_file_visitor *visit, void *context);

void usage_add(struct usage *usage, const struct stored_file *file);

/* Adds up the files below `area`, and with `remove` deletes them. */
int store_files_sweep(int dir_fd, const char *area, bool remove, struct usage *usage);
