/* Stored files that have not been used for long, compressed as NAME.zst. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "libs/base/file.h"

/* `dir_fd` is KILN_DIR, and `path` that of the plain file in it. */

/* Returns 1 if it replaced the file, or 0 if that would save too little. Gives up once `*stop` is
 * set. */
int cold_compress(int dir_fd, const char *path, const atomic_bool *stop);
/* Opens the plain file, after putting it back if it was cold. Returns -ENOENT if there is neither,
 * or -EBADMSG if the cold one was damaged. */
int cold_open(int dir_fd, const char *path);

/* Passes what a compressed file holds to `consume`. Returns 0, or -EBADMSG. */
int cold_scan(int fd, fd_consumer *consume, void *context);
