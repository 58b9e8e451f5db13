/* The services that every Kiln server has. Each describes the server that it is added to. */
#pragma once

#include "kiln/service/v1/service.pb-c.h"
#include "libs/rpc/server.h"

/* grpc.health.v1: SERVING for "" and for the name of each service of `subject`, until that drains.
 */
int rpc_add_health(struct rpc_server *server, struct rpc_server *subject, struct error *err);

/* grpc.reflection.v1, and v1alpha, which many clients still ask for. */
int rpc_add_reflection(struct rpc_server *server, struct error *err);

/* kiln.service.v1.ServerService. `identity` must outlive the server. */
struct rpc_identity {
    struct rpc_server *server;
    const char *name;
    int64_t start_ns;  /* on the monotonic clock */
    char address[300]; /* HOST:PORT, if it listens on one */
};
int rpc_add_stats(struct rpc_identity *identity, struct error *err);
/* Its rows, for a service's own statistics. They last until the call ends. */
int rpc_list_method_stats(struct rpc_call *call, struct rpc_server *server,
                          Kiln__Service__V1__MethodStats ***ret, size_t *ret_count);
