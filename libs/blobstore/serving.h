/* Makes each call of a gRPC service the blob_caller (caller.h) of its handler's thread. It waits
 * until it is cancelled, its deadline passes, or the server begins to shut down. */
#pragma once

#include "libs/rpc/server.h"

enum {
    MAX_SERVED_METHODS = 32,
};

/* It must outlive the server, and not move. */
struct blob_service {
    struct rpc_service inner;
    struct rpc_method methods[MAX_SERVED_METHODS];
};

/* In place of rpc_server_add. */
int blob_service_add(struct blob_service *wrapper, struct rpc_server *server,
                     struct rpc_service service, struct error *err);
