/* Objects under keys. An object appears whole or not at all, and a reader sees one version of it.
 *
 * disk.h and s3.h are the back ends; checked.h and tiered.h each wrap others. A store is safe for
 * any thread, and a reader or a writer for one at a time. Errors that callers tell apart:
 *
 *     -ENOENT   there is no such object
 *     -EBADMSG  it was damaged, and has been removed
 *     -ENOSPC   there is no room for it
 *     -EAGAIN   the back end is away
 *
 * A key is a relative path of letters, digits and "-", of at most BLOB_MAX_KEY_BYTES. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/cleanup.h"
#include "libs/base/counter.h"
#include "libs/base/error.h"
#include "libs/base/parallel.h"
#include "libs/base/text.h"
#include "libs/base/vector.h"

enum {
    BLOB_MAX_KEY_BYTES = 200,
    /* Reads of this size, at its multiples, are the fastest. */
    BLOB_BLOCK_BYTES = 256 * 1024,
};

#define BLOB_MAX_BYTES (UINT64_C(1) << 42)

/* AREA/NAME. */
struct blob_key {
    char text[BLOB_MAX_KEY_BYTES + 1];
};
struct blob_key blob_key_of(const char *area, const char *name);

struct blob_reader {
    uint64_t size;
    /* Exactly `size` bytes, which must lie within the object. */
    int (*read)(struct blob_reader *reader, uint64_t offset, void *data, size_t size,
                struct error *err);
    void (*free)(struct blob_reader *reader);
};

struct blob_writer {
    int (*write)(struct blob_writer *writer, struct span bytes, struct error *err);
    /* After as many bytes as were announced. Replaces any object under the key. */
    int (*commit)(struct blob_writer *writer, struct error *err);
    /* Rolls back what was not committed. */
    void (*free)(struct blob_writer *writer);
};

struct blob_listing {
    const char *name;     /* the key's last component */
    uint64_t age_seconds; /* since it was written, or was last marked as used */
};
/* A negative result ends the list, and is passed on. */
typedef int blob_visitor(void *context, const struct blob_listing *blob, struct error *err);

/* `touch` and `open` count as a use of the object, which puts off its eviction. */
struct blobstore {
    /* Whether it is there. */
    int (*touch)(struct blobstore *store, const char *key, uint64_t *ret_size, struct error *err);
    int (*open)(struct blobstore *store, const char *key, struct blob_reader **ret,
                struct error *err);
    int (*create)(struct blobstore *store, const char *key, uint64_t size, struct blob_writer **ret,
                  struct error *err);
    /* An object that is not there is no error. */
    int (*remove)(struct blobstore *store, const char *key, struct error *err);
    /* Visits the objects DIRECTORY/NAME whose names sort after `after`, in any order. */
    int (*list)(struct blobstore *store, const char *directory, const char *after,
                blob_visitor *visit, void *context, struct error *err);
    void (*free)(struct blobstore *store);
    /* How many threads one caller does well to use on many objects. */
    unsigned parallelism;
};

/* These accept NULL. */
void blobstore_free(struct blobstore *store);
void blob_reader_free(struct blob_reader *reader);
void blob_writer_free(struct blob_writer *writer);
DEFINE_AUTO(blobstore)
DEFINE_AUTO(blob_reader)
DEFINE_AUTO(blob_writer)

int blobstore_put(struct blobstore *store, const char *key, struct span bytes, struct error *err);
/* Passes a whole object to `sink`, in pieces. */
int blobstore_read(struct blobstore *store, const char *key, span_sink *sink, void *context,
                   struct error *err);
/* parallel_for, on as many threads as suit the store, each for this thread's caller (caller.h). */
int blobstore_parallel_for(const struct blobstore *store, size_t count, parallel_turn *turn,
                           void *context, struct error *err);

#define BLOB_COUNTERS(X) \
    X(size_bytes)        \
    X(object_count)      \
    X(evicted_count)     \
    X(evicted_bytes)     \
    X(damaged_count)     \
    X(tier_hit_count)    \
    X(tier_miss_count)   \
    X(s3_request_count)  \
    X(s3_retry_count)    \
    X(s3_error_count)    \
    X(s3_refresh_count)

/* What the stores of one program add up to. Read them with counter_read. */
struct blob_counters {
#define X(name) uint64_t name;
    BLOB_COUNTERS(X)
#undef X
};
