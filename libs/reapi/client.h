/* A client of any cache that speaks the Remote Execution API v2. Errors are those of rpc/client.h.
 */
#pragma once

#include "libs/reapi/blob_id.h"

/* What the server says of itself. */
struct reapi_abilities {
    bool takes_actions;
    bool has_zstd;
    bool takes_zstd_in_batches;
    uint64_t max_batch_bytes;
};

/* For a run of calls by one thread. */
struct reapi {
    struct rpc_client client;
    const char *instance;
    int64_t deadline_ns; /* on the monotonic clock, for all of the calls; 0 for none */
    struct reapi_abilities abilities;
    const struct reapi_backend *backend; /* takes the place of `client`, unless it is NULL */
};

/* Fills in the abilities, which the calls that move blobs go by. */
int reapi_ask_abilities(struct reapi *reapi, struct error *err);

/* Whether look-ups work, through to the server's own back end. */
int reapi_probe(struct reapi *reapi, struct error *err);

/* An action is named by the words of its command. The caller owns the result. */
int reapi_get_result(struct reapi *reapi, const char *const *words, RE(ActionResult) **ret,
                     struct error *err);
/* The blobs that the result names must be there by now. */
int reapi_put_result(struct reapi *reapi, const char *const *words, RE(ActionResult) *result,
                     struct error *err);

/* One blob on its way. */
struct reapi_blob {
    struct blob_id id;
    bool is_missing;
    /* To upload: these bytes, or else the file. */
    struct span bytes;
    int fd;
    /* To download: it gets the plain bytes. NULL for a blob that is not wanted. */
    span_sink *sink;
    void *context;
    int result;
};

/* Sets each one's `is_missing`. The server takes it as a use of the others. */
int reapi_find_missing(struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                       struct error *err);
/* Sends those that are missing. */
int reapi_upload(struct reapi *reapi, struct reapi_blob *blobs, size_t count, struct error *err);
/* A blob that is gone, is not what came (-EBADMSG) or is refused by its sink has that for its
 * `result`, and fails no other. A sink's bytes count only after a success of both. */
int reapi_download_each(struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                        struct error *err);
/* The same, but returns the first blob's failure too. */
int reapi_download(struct reapi *reapi, struct reapi_blob *blobs, size_t count, struct error *err);

/* A store that is reached with no server. Each function does what that of its name does above,
 * within the deadline. */
struct reapi_backend {
    int (*ask_abilities)(struct reapi *reapi, struct error *err);
    int (*get_result)(struct reapi *reapi, const struct blob_id *action, RE(ActionResult) **ret,
                      struct error *err);
    int (*put_result)(struct reapi *reapi, const struct blob_id *action,
                      const RE(ActionResult) *result, struct error *err);
    int (*find_missing)(struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                        struct error *err);
    int (*upload)(struct reapi *reapi, struct reapi_blob *blobs, size_t count, struct error *err);
    int (*download_each)(struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                         struct error *err);
};
