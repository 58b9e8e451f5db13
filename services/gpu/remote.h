/* The shared store, as a source of blobs. */
#pragma once

#include "libs/rpc/url.h"
#include "services/gpu/core/blobs.h"

/* Zero is none. */
struct remote {
    struct rpc_url url;
    struct rpc_client *client;
};
int remote_open(struct remote *remote, const char *url, struct error *err);
struct blob_source remote_source(struct remote *remote);
