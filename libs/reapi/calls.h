/* What the files of the client share. Private to this library. */
#pragma once

#include "libs/reapi/client.h"

enum {
    /* Larger blobs are streamed. */
    MAX_BATCHED_BLOB_BYTES = 1 << 20,
    /* What a batch's message takes for each blob, beside its data. */
    BATCH_OVERHEAD_BYTES = 128,
};

/* The client for the next call, with what is left of the deadline. */
struct rpc_client *reapi_next(struct reapi *reapi);

/* A call that can be repeated is, once, if the server was unavailable: the connection may have been
 * one to a replica that has since gone. */
#define REAPI_CALL(function, reapi, request, ret, err)                                         \
    ({                                                                                         \
        int outcome = RE_RPC(function)(reapi_next(reapi), request, ret, err);                  \
        outcome == -EAGAIN ? RE_RPC(function)(reapi_next(reapi), request, ret, err) : outcome; \
    })

static inline bool reapi_is_batched(const struct reapi *reapi, const struct blob_id *id) {
    return id->size <= MAX_BATCHED_BLOB_BYTES &&
           id->size + BATCH_OVERHEAD_BYTES <= reapi->abilities.max_batch_bytes;
}

/* Calls `move` for runs of the chosen blobs, each of which fits one batch. */
typedef int batch_mover(struct reapi *reapi, struct reapi_blob **batch, size_t count,
                        struct error *err);
int reapi_in_batches(struct reapi *reapi, struct reapi_blob **chosen, size_t count,
                     batch_mover *move, struct error *err);

/* Appends a blob's resource name. `middle` is "uploads/UUID/", or empty. */
void reapi_name_resource(const struct reapi *reapi, const char *middle, const struct blob_id *id,
                         struct buffer *out);
/* The result for one blob's status, which may be NULL. */
int reapi_result_of(const RE(Status) *status, struct error *err);
