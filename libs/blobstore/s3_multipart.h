/* An object that is put together from parts. Private to this library. */
#pragma once

#include "libs/blobstore/s3_client.h"

/* Zero is one that has not begun. AUTO(s3_multipart) aborts one that has not been completed. */
struct s3_multipart {
    struct s3_client *client;
    const char *key;
    struct buffer id;   /* escaped */
    size_t part_count;  /* so far */
    struct buffer list; /* of those, as the request to complete it has them */
};

/* `key` must outlive it. */
int s3_multipart_begin(struct s3_multipart *upload, struct s3_client *client, const char *key,
                       struct error *err);
/* `part` has the body of the next part. */
int s3_multipart_send(struct s3_multipart *upload, struct s3_request part, struct error *err);
int s3_multipart_complete(struct s3_multipart *upload, struct error *err);
void s3_multipart_cleanup(struct s3_multipart *upload);
