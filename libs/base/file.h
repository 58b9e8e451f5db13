/* Whole reads and writes. Each function returns a negative errno on failure, and retries EINTR. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "libs/base/buffer.h"

/* musl lacks these flags of renameat2. */
#ifndef RENAME_EXCHANGE
#define RENAME_NOREPLACE 1
#define RENAME_EXCHANGE 2
#endif

/* Reads until `size` bytes or the end of the file. Returns the number read. */
ssize_t fd_read_full(int fd, void *data, size_t size);
/* Exactly `size` bytes from `offset`; -ENODATA if the file ends sooner. */
int fd_read_at(int fd, uint64_t offset, void *data, size_t size);
/* Appends the rest of the file to `content`; -EFBIG if that grows past `max_bytes`. */
int fd_read_all(int fd, size_t max_bytes, struct buffer *content);
/* Waits for room even if `fd` does not block. */
int fd_write_all(int fd, struct span bytes);
/* The same, to the descriptor that its context points to. */
span_sink fd_sink;

/* Passes the file to `consume` piece by piece, from its start. Returns the file's size. */
typedef void fd_consumer(void *context, struct span piece);
int64_t fd_scan(int fd, fd_consumer *consume, void *context);

/* A consumer that writes, and keeps its first error. */
struct fd_writer {
    int fd;
    int result;
};
fd_consumer fd_writer_add;

/* Gives the empty file `to` the content of `from`, as a reflink if the file system has them. */
int fd_copy(int from, int to);
/* The same, but only as a reflink. */
int fd_reflink(int from, int to);
/* Trying costs as much as a small copy. This rules out the common file systems that have none. */
bool fd_may_reflink(int fd);

/* Closes every descriptor from `first` up, except `keep` (which may be -1). */
void fd_close_from(int first, int keep);

/* Whether two results of stat are of one inode. */
static inline bool file_is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* For reading what should be a regular file: follows no final link, and waits for no pipe. */
int file_open_plain(int dir_fd, const char *path, int more_flags);
int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *content);

/* The absolute path, with no links among its directories, in PATH_MAX bytes. The file itself need
 * not exist, and is not followed. */
int file_locate(const char *path, char *ret);

/* A file in `directory` that has no name, open for reading and writing. */
int file_create_nameless(const char *directory);

/* Like `mkdir -p`. */
int directory_create(int dir_fd, const char *path, mode_t mode);

/* Like `rm -rf`, as far as it can. */
void directory_remove(const char *path);

/* Calls `visit` for each entry but "." and "..", until it returns a negative number. `type` is a
 * DT_* value other than DT_UNKNOWN. */
typedef int directory_visitor(void *context, int dir_fd, const char *name, int type);
int directory_visit(int dir_fd, const char *path, directory_visitor *visit, void *context);
