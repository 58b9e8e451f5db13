#include <fcntl.h>
#include <string.h>

#include "kiln/service/v1/service.rpc.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/version.h"
#include "libs/rpc/standard.h"

static uint64_t resident_bytes(void) {
    char text[128] = "";
    AUTO(fd) int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    fd_read_full(fd, text, sizeof(text) - 1);
    const char *second_field = strchr(text, ' ');
    return second_field ? strtoull(second_field, NULL, 10) * (uint64_t)getpagesize() : 0;
}

static int add_methods(struct rpc_call *call, struct rpc_server *server,
                       Kiln__Service__V1__GetStatsResponse *response) {
    size_t count = 0;
    const struct rpc_service *service;
    for (size_t i = 0; (service = rpc_server_service(server, i)); i++)
        count += service->method_count;
    Kiln__Service__V1__MethodStats *row = rpc_call_allocate(call, count, sizeof(*row));
    response->methods = rpc_call_allocate(call, count, sizeof(void *));
    if (!row || !response->methods)
        return -ENOMEM;

    for (size_t i = 0; (service = rpc_server_service(server, i)); i++) {
        for (size_t j = 0; j < service->method_count; j++, row++) {
            struct rpc_method_counters counters = rpc_server_counters(server, i, j);
            kiln__service__v1__method_stats__init(row);
            row->path = (char *)service->methods[j].path;
            row->call_count = counters.call_count;
            row->error_count = counters.error_count;
            row->total_ns = counters.total_ns;
            response->methods[response->n_methods++] = row;
        }
    }
    return 0;
}

static int get_stats(struct rpc_call *call, const Kiln__Service__V1__GetStatsRequest *request,
                     Kiln__Service__V1__GetStatsResponse *response, struct error *err) {
    const struct rpc_identity *identity = rpc_call_context(call);
    struct rpc_server_load load = rpc_server_load(identity->server);
    response->name = (char *)identity->name;
    response->version = KILN_VERSION;
    response->pid = (uint32_t)getpid();
    response->uptime_ns = (uint64_t)(clock_monotonic_ns() - identity->start_ns);
    response->resident_bytes = resident_bytes();
    response->active_call_count = load.active_call_count;
    response->refused_call_count = load.refused_call_count;
    return add_methods(call, identity->server, response);
}

int rpc_add_stats(struct rpc_identity *identity, struct error *err) {
    static const struct kiln_service_v1_server_service_handlers handlers = {get_stats};
    return rpc_server_add(identity->server,
                          kiln_service_v1_server_service_bind(&handlers, identity), err);
}
