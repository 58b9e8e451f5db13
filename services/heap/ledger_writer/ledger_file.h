/* A ledger's file as memory, which a full disk cannot turn against the program.
 *
 * A store into a shared mapping raises SIGBUS if the file system finds no room for the page. A
 * system call that stores there only fails. So:
 *
 *  1. On ext4 and tmpfs a page keeps its room once it has any. A system call touches each page
 *     first, and from then on `memory` is written directly.
 *  2. Btrfs, ZFS and others need new room whenever a page has been written back, and of an overlay
 *     there is no telling. There `memory` is a private copy, and each change is saved by one system
 *     call that copies it into the mapping. If that fails, the file is marked as cut off, and stays
 *     as it is.
 *
 * Either way a change is in the page cache when its sample ends, and outlives a kill. No descriptor
 * is kept, and the mapping holds the file's lock. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Zero is one that is not open. */
struct ledger_file {
    char *memory;
    char path[PATH_MAX]; /* the caller sets it before the opening */

    /* Private. */
    char *mapping;
    size_t size;
    size_t backed; /* so many bytes can be written */
    bool is_cut_off;
};

/* `size` is a multiple of the page size. On failure it is still to be cleaned up. */
bool ledger_file_open(struct ledger_file *file, int fd, size_t size);
void ledger_file_cleanup(struct ledger_file *file);

/* Makes the first `size` bytes of `memory` writable. Returns false if there is no room. */
bool ledger_file_back(struct ledger_file *file, size_t size);

/* Within `memory`. */
struct change {
    const void *start;
    const void *end;
};

enum {
    MAX_CHANGES = 5,
};

/* Saves them in this order, and skips empty ones. Returns false once the file is cut off. It keeps
 * errno, and is safe for any thread and in a signal handler. */
bool ledger_file_save(struct ledger_file *file, const struct change *changes, size_t count);
