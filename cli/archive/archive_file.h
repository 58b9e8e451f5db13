/* The file of `kiln cache export` and `kiln cache import`.
 *
 *     "KILNARCH"   8 bytes
 *     version      8 bytes: 1
 *     size         8 bytes: that of the body
 *     checksum     16 bytes: the XXH3-128 of the body
 *     body         one zstd frame, with the records of services/cache/daemon/archive/records.h
 *
 * Numbers are little-endian. The size tells a file that is cut off from one that is damaged. The
 * checksum is of the compressed bytes, so the whole file is checked at the speed of the disk before
 * the cache gets any of it. */
#pragma once

#include "libs/base/checksum.h"
#include "libs/base/compression.h"
#include "libs/base/error.h"
#include "libs/base/staged_file.h"

enum {
    ARCHIVE_FILE_VERSION = 1,
};

/* Start with zero. AUTO(archive_writer) leaves the path as it was, unless it has been committed. So
 * does a SIGINT, SIGTERM or SIGHUP. A process may have one at a time. */
struct archive_writer {
    struct checksum_stream checksum;
    struct compressor compressor;
    struct staged_file file;
    uint64_t body_bytes;
    char path[PATH_MAX];
};

void archive_writer_cleanup(struct archive_writer *writer);
int archive_writer_open(struct archive_writer *writer, const char *path, struct error *err);
int archive_writer_add(struct archive_writer *writer, struct span records, struct error *err);
/* Puts the file in the place of any old one. Returns its size. */
int64_t archive_writer_commit(struct archive_writer *writer, struct error *err);

/* Checks the whole file, and returns a descriptor. Returns -ENOENT if there is no such file, or
 * -EBADMSG if it is no archive that this version can read. */
int archive_file_open(const char *path, struct error *err);
/* Passes the records of a file that has just been opened to `sink`, whose failure is passed on. */
int archive_file_read(int fd, span_sink *sink, void *context, struct error *err);
