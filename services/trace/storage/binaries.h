/* Uploaded files, the binaries that they make up, and their indexes. Safe for any thread.
 *
 *     files/SHA256    a file as it came
 *     ids/ID          the byte 1, and then the SHA-256 of each of the binary's files
 *     indexes-1/SUM   in the cache only: its index, by the SHA-256 of that list
 *
 * All of it can be lost: a client that gets -ENOENT adds the binary again. */
#pragma once

#include "libs/base/memo.h"
#include "libs/base/sha256.h"
#include "libs/symbols/index_cache.h"
#include "services/trace/storage/storage.h"

enum {
    MAX_FILES_OF_BINARY = 1 << 16,
};

struct binaries;
int binaries_new(struct storage *storage, struct binaries **ret);
void binaries_free(struct binaries *binaries); /* accepts NULL */

/* Zero is none. AUTO(binary) releases one. */
struct binary {
    struct build_id id;
    struct digest_hex sha256;
    const struct symbol_index *index;
    struct name_cache *names;
    /* Private. */
    struct buffer files;
    struct memo_item *item;
};
void binary_cleanup(struct binary *binary);

int binaries_open(struct binaries *binaries, const char *id, struct binary *ret, struct error *err);
/* From uploaded files, as index_builder.h wants them. `kernel_id` is for one with no build id. */
int binaries_add(struct binaries *binaries, const struct digest *files, size_t count,
                 const char *kernel_id, struct binary *ret, struct error *err);
/* The file that has its instructions. */
int binaries_read_code(struct binaries *binaries, const struct binary *binary, struct mapping *ret,
                       struct error *err);

/* Returns 1 or 0. */
int binaries_has_file(struct binaries *binaries, const struct digest *file, struct error *err);

/* Zero is none. AUTO(file_upload) releases one, and rolls it back unless it was committed. */
struct file_upload {
    struct storage *storage;
    struct digest digest;
    uint64_t size;
    struct sha256 hash;
    struct blob_writer *writer;
    struct error *err;
};
int file_upload_start(struct binaries *binaries, const struct digest *digest, uint64_t size,
                      struct file_upload *ret, struct error *err);
span_sink file_upload_add;
int file_upload_commit(struct file_upload *upload);
void file_upload_cleanup(struct file_upload *upload);
