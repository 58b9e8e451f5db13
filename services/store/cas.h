/* Blobs by their content. A damaged one is a missing one: -ENOENT. */
#pragma once

#include "libs/reapi/intake.h"
#include "services/store/store.h"

/* Returns whether it is there, and counts as a use of it. */
int cas_has(const struct instance *instance, const struct blob_id *id, struct error *err);

struct sought_blob {
    struct blob_id id;
    bool is_there;
};
int cas_find(const struct instance *instance, struct sought_blob *blobs, size_t count,
             struct error *err);

/* For the store's own reading. */
int cas_open(const struct instance *instance, const struct blob_id *id, struct blob_reader **ret,
             struct error *err);

/* For a client's: passes the bytes from `offset` up to `end` to `sink`, in pieces. */
int cas_read(const struct instance *instance, const struct blob_id *id, uint64_t offset,
             uint64_t end, span_sink *sink, void *context, struct error *err);

/* It must not move once begun. Zero has not begun. AUTO(cas_writer) rolls one back. */
struct cas_writer {
    struct store *store;
    struct intake intake;
    struct blob_writer *blob;
    struct claim claim;
    struct error *err; /* of the call in progress */
};

/* Bytes that are not the blob give -EINVAL, at the latest at the commit. */
int cas_writer_begin(struct cas_writer *writer, const struct instance *instance,
                     const struct blob_id *id, struct error *err);
int cas_writer_add(struct cas_writer *writer, struct span bytes, bool is_compressed,
                   struct error *err);
/* Lets go of what the stream so far needs. */
void cas_writer_pause(struct cas_writer *writer);
int cas_writer_commit(struct cas_writer *writer, struct error *err);
void cas_writer_cleanup(struct cas_writer *writer);
