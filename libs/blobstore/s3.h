/* Objects as PREFIX/AREA/KEY in an S3 bucket. Region, endpoint and credentials come from AWS's
 * usual variables, which docs/store.md lists.
 *
 * Eviction is left to a lifecycle rule, which goes by an object's age. So a use of one that is
 * older than `refresh_seconds` has it copied onto itself, inside the bucket, which makes it new. An
 * object above 5 GiB cannot be copied so: `touch` then calls it missing, to have it written again.
 */
#pragma once

#include "libs/blobstore/blobstore.h"

struct s3_blobstore_options {
    const char *url;      /* s3://BUCKET[/PREFIX] */
    const char *area;     /* like a key */
    const char *endpoint; /* overrides the variables; may be NULL */
    /* For a part of each object in transit, or NULL to have that in memory. Must outlive the store.
     */
    const char *spool_dir;
    uint32_t refresh_seconds;     /* 0 for never */
    const char *immutable_prefix; /* of the keys that decide their content; may be NULL */
    struct blob_counters *counters;
    uint32_t retry_seconds;  /* for a request that has a caller (caller.h); 0 for 25 */
    struct span environment; /* as aws_settings.h has it; empty for the process's own */
    /* The store is a user's own client, not a server's back end. A refusal is then -EACCES for a
     * lack of rights and -ENOKEY for bad credentials, where a server has -EIO for both, lest its
     * clients take it for theirs. Objects are read whole, and renewals get a moment at the end. */
    bool is_direct;
};

/* Sends no request yet. */
int s3_blobstore_new(const struct s3_blobstore_options *options, struct blobstore **ret,
                     struct error *err);
