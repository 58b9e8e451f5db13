/* The store's gRPC edge: a file for each service. */
#pragma once

#include "libs/rpc/server.h"
#include "services/store/uploads.h"

/* The sum of the plain sizes in one batch. With gRPC's usual limit of 4 MiB, it leaves room for the
 * rest of the message. */
#define MAX_BATCH_BYTES 3000000

/* The context of every handler. */
struct store_services {
    struct store_options options;
    struct rpc_server *server;
    struct store *store;
    struct uploads *uploads;
};

struct rpc_service action_service_bind(struct store_services *services);
struct rpc_service capabilities_service_bind(struct store_services *services);
struct rpc_service cas_service_bind(struct store_services *services);
struct rpc_service stats_service_bind(struct store_services *services);
struct rpc_service stream_service_bind(struct store_services *services);

static inline int check_call(void *call, struct error *err) {
    return rpc_call_check(call, err);
}

static inline int instance_of_call(struct rpc_call *call, struct span name, int function,
                                   struct instance *ret, struct error *err) {
    const struct store_services *services = rpc_call_context(call);
    return instance_init(ret, services->store, name, function, rpc_call_claim(call)->quota,
                         (struct caller){check_call, call}, err);
}

/* For a request with the usual two fields. */
#define INSTANCE_OF(call, request, ret, err)                                                   \
    instance_of_call(call, span_of_text((request)->instance_name), (request)->digest_function, \
                     ret, err)
