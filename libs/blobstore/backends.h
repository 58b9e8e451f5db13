/* The back ends as services use them: with checksums, and a bucket that is set by flags. */
#pragma once

#include "libs/base/flags.h"
#include "libs/blobstore/disk.h"
#include "libs/blobstore/s3.h"

struct bucket {
    const char *url; /* NULL for none */
    const char *endpoint;
    bool is_required;
    uint32_t retry_secs; /* 0 for the default */
};

/* Rows for a table of flags. */
#define BUCKET_FLAGS(bucket, purpose)                                         \
    {"s3", FLAG_TEXT, &(bucket).url, "s3://BUCKET[/PREFIX]",                  \
     purpose " Reads the usual AWS_* variables."},                            \
        {"s3-required", FLAG_SWITCH, &(bucket).is_required, NULL,             \
         "Do not start while the bucket is out of reach."},                   \
        {"s3-retry-secs", FLAG_NUMBER, &(bucket).retry_secs, "N",             \
         "Spread a failing request's five tries over so long. Default: 25."}, \
    {                                                                         \
        "s3-endpoint", FLAG_TEXT, &(bucket).endpoint, "URL",                  \
            "An S3 server other than Amazon's. Default: AWS_ENDPOINT_URL."    \
    }

int bucket_check(const struct bucket *bucket, struct error *err);

/* For a service's start. Wrong credentials or a missing bucket are an error. One that is out of
 * reach is only logged, unless it is required. */
int bucket_try(const struct bucket *bucket, struct blobstore *store, struct error *err);

/* `bucket` gives the options their URL, endpoint and time for retries. */
int backend_open_bucket(const struct bucket *bucket, struct s3_blobstore_options options,
                        struct blobstore **ret, struct error *err);
/* In the options' directory, or unless it is NULL in `name` below that. */
int backend_open_disk(struct disk_blobstore_options options, const char *name,
                      struct blobstore **ret, struct error *err);
