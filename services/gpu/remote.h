/* The shared store, as a source of blobs. */
#pragma once

#include "libs/direct_s3/direct_s3.h"
#include "libs/rpc/url.h"
#include "services/gpu/core/blobs.h"

/* It has a client or a bucket. Zero is none. */
struct remote {
    struct rpc_url url;
    struct rpc_client *client;
    struct direct_s3 *bucket;
};
int remote_open(struct remote *remote, const char *url, struct error *err);
/* Ends the loads under way, and fails all that follow. */
void remote_abort(struct remote *remote);
void remote_cleanup(struct remote *remote);
struct blob_source remote_source(struct remote *remote);
