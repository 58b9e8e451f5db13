/* The services that every Kiln server has. Each describes the server that it is added to. */
#pragma once

#include "libs/rpc/server.h"

/* grpc.health.v1: SERVING for "" and for each service's name, until the server drains. */
int rpc_add_health(struct rpc_server *server, struct error *err);

/* grpc.reflection.v1, and v1alpha, which many clients still ask for. */
int rpc_add_reflection(struct rpc_server *server, struct error *err);

/* kiln.service.v1.ServerService. `identity` must outlive the server. */
struct rpc_identity {
    struct rpc_server *server;
    const char *name;
    int64_t start_ns; /* on the monotonic clock */
};
int rpc_add_stats(struct rpc_identity *identity, struct error *err);
