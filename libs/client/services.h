/* Connects a client to Kiln's services, on this machine or behind a gateway. The caller frees the
 * connection. Calls have no deadline unless the caller sets one. */
#pragma once

#include "libs/rpc/client.h"
#include "libs/rpc/url.h"

/* Where the services are. */
struct services {
    const char *dir;         /* of the local ones; NULL for KILN_DIR or its default */
    const char *gateway_url; /* KILN_GATEWAY, or NULL */
};

/* To the gateway, or without one to kiln-NAME of this machine. */
int services_connect(const struct services *services, const char *name, struct rpc_client **ret,
                     struct error *err);
/* To kiln-NAME of this machine, which it starts if need be. */
int services_connect_local(const struct services *services, const char *name,
                           struct rpc_client **ret, struct error *err);
/* To KILN_GPU, or else to this machine's. A GPU belongs to its machine, so a gateway has no part in
 * this. */
int services_connect_gpu(const struct services *services, struct rpc_client **ret,
                         struct error *err);
/* To the shared store at KILN_REMOTE, which must be set. Its calls have the default deadline.
 * `title` is as in rpc_client_options. */
int services_connect_remote_store(const char *title, struct rpc_url *ret_url,
                                  struct rpc_client **ret, struct error *err);
