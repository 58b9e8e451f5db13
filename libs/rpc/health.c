#include <string.h>

#include "grpc/health/v1/health.rpc.h"
#include "libs/rpc/standard.h"

#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

static Grpc__Health__V1__HealthCheckResponse health_of(struct rpc_server *server,
                                                       const char *name) {
    bool known = !*name;
    const struct rpc_service *service;
    for (size_t i = 0; !known && (service = rpc_server_service(server, i)); i++)
        known = strcmp(service->name, name) == 0;
    Grpc__Health__V1__HealthCheckResponse health = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    health.status = !known                           ? STATUS(SERVICE_UNKNOWN)
                    : rpc_server_is_draining(server) ? STATUS(NOT_SERVING)
                                                     : STATUS(SERVING);
    return health;
}

static int check(struct rpc_call *call, const Grpc__Health__V1__HealthCheckRequest *request,
                 Grpc__Health__V1__HealthCheckResponse *response, struct error *err) {
    *response = health_of(rpc_call_context(call), request->service);
    if (response->status == STATUS(SERVICE_UNKNOWN))
        return error_set(err, -ENOENT, "this server has no service \"%s\"", request->service);
    return 0;
}

static int watch(struct rpc_call *call, const Grpc__Health__V1__HealthCheckRequest *request,
                 struct error *err) {
    struct rpc_server *server = rpc_call_context(call);
    Grpc__Health__V1__HealthCheckResponse first = health_of(server, request->service);
    int r = grpc_health_v1_health_watch_send(call, &first, err);
    while (r >= 0)
        r = rpc_call_wait(call, UINT32_MAX, err);
    Grpc__Health__V1__HealthCheckResponse last = health_of(server, request->service);
    if (last.status != first.status)
        grpc_health_v1_health_watch_send(call, &last, NULL);
    return r;
}

int rpc_add_health(struct rpc_server *server, struct rpc_server *subject, struct error *err) {
    static const struct grpc_health_v1_health_handlers handlers = {.check = check, .watch = watch};
    struct rpc_service service = grpc_health_v1_health_bind(&handlers, subject);
    /* Kubernetes' probes have no token. */
    service.access = RPC_ACCESS_PUBLIC;
    return rpc_server_add(server, service, err);
}
