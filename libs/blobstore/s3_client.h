/* Signed requests to one bucket, with retries. Private to this library, and safe for any thread. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "libs/base/digest.h"
#include "libs/blobstore/s3.h"

struct s3_client;
int s3_client_new(const struct s3_blobstore_options *options, struct s3_client **ret,
                  struct error *err);
void s3_client_free(struct s3_client *client);

/* What stands before each key in the bucket. */
const char *s3_client_prefix(const struct s3_client *client);

/* Bytes at the start of a file, which keeps them out of memory and lets a request be repeated. */
struct s3_spool {
    int fd;
    uint64_t size;
};

struct s3_request {
    const char *method;
    const char *key;         /* NULL for the bucket itself */
    const char *query;       /* sorted and escaped, as the signature needs it; or NULL */
    const char *headers[2];  /* "Name: value", or NULL */
    bool copies_itself;      /* the object is also the source of a copy, which may take minutes */
    const atomic_bool *stop; /* ends the request within a second; may be NULL */
    /* The body: `text`, or `upload` with its digest, or none. */
    struct span text;
    const struct s3_spool *upload;
    struct digest upload_digest;
    struct s3_spool *download; /* takes a successful response's body, in place of what it held */
};

/* AUTO(s3_response) releases one. */
struct s3_response {
    long status;
    uint64_t object_size;
    time_t age_seconds; /* since it was written, by the server's clock */
    time_t server_time;
    char etag[128];
    struct buffer body; /* ends in NUL, outside its size */
};

/* Returns -ENOENT for a missing object, -EAGAIN if the server is away or the object has changed
 * under a condition, and for a refusal what s3.h says. */
int s3_client_send(struct s3_client *client, const struct s3_request *request,
                   struct s3_response *response, struct error *err);
void s3_response_cleanup(struct s3_response *response);

/* Copies the text of the body's first such element, as it stands. Returns whether it has one that
 * fits. */
bool s3_response_find(const struct s3_response *response, const char *element, char *ret,
                      size_t size);
