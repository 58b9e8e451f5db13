/* The gateway's gRPC. */
#pragma once

#include "libs/rpc/program.h"
#include "services/gateway/http/http.h"

struct gateway {
    struct overviews overviews;
    struct relays relays;
    const struct rpc_identity *identity;
    const char *http_url;
    struct arena arena;
};

struct rpc_service gateway_service_bind(struct gateway *gateway);
/* Serves the trace, symbol and heap services by passing their calls on. */
int proxy_add_services(struct gateway *gateway, struct rpc_server *server, struct error *err);
