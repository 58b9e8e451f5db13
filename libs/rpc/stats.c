#include <fcntl.h>
#include <limits.h>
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

struct method_row {
    Kiln__Service__V1__MethodStats stats;
    Kiln__Service__V1__LatencyBucket buckets[RPC_LATENCY_BUCKET_COUNT];
    Kiln__Service__V1__LatencyBucket *bucket_list[RPC_LATENCY_BUCKET_COUNT];
};

static void fill_row(const char *path, struct rpc_method_counters counters,
                     struct method_row *row) {
    kiln__service__v1__method_stats__init(&row->stats);
    row->stats.path = (char *)path;
    row->stats.call_count = counters.call_count;
    row->stats.error_count = counters.error_count;
    row->stats.total_ns = counters.total_ns;
    row->stats.latency = row->bucket_list;
    for (size_t i = 0; i < RPC_LATENCY_BUCKET_COUNT && counters.call_count > 0; i++) {
        kiln__service__v1__latency_bucket__init(&row->buckets[i]);
        row->buckets[i].max_ns = i + 1 < RPC_LATENCY_BUCKET_COUNT ? RPC_LATENCY_UNIT_NS << i : 0;
        row->buckets[i].count = counters.latency_counts[i];
        row->bucket_list[row->stats.n_latency++] = &row->buckets[i];
    }
}

int rpc_list_method_stats(struct rpc_call *call, struct rpc_server *server,
                          Kiln__Service__V1__MethodStats ***ret, size_t *ret_count) {
    size_t count = 0;
    const struct rpc_service *service;
    for (size_t i = 0; (service = rpc_server_service(server, i)); i++)
        count += service->method_count;
    struct method_row *rows = rpc_call_allocate(call, count, sizeof(*rows));
    Kiln__Service__V1__MethodStats **list = rpc_call_allocate(call, count, sizeof(void *));
    if (!rows || !list)
        return -ENOMEM;
    *ret = list;
    *ret_count = count;
    for (size_t i = 0; (service = rpc_server_service(server, i)); i++) {
        for (size_t j = 0; j < service->method_count; j++, rows++) {
            fill_row(service->methods[j].path, rpc_server_counters(server, i, j), rows);
            *list++ = &rows->stats;
        }
    }
    return 0;
}

static int get_stats(struct rpc_call *call, const Kiln__Service__V1__GetStatsRequest *request,
                     Kiln__Service__V1__GetStatsResponse *response, struct error *err) {
    const struct rpc_identity *identity = rpc_call_context(call);
    struct rpc_server_load load = rpc_server_load(identity->server);
    response->name = (char *)identity->name;
    response->address = (char *)identity->address;
    response->host = rpc_call_allocate(call, HOST_NAME_MAX + 1, 1);
    if (!response->host)
        return -ENOMEM;
    gethostname(response->host, HOST_NAME_MAX);
    response->version = KILN_VERSION;
    response->pid = (uint32_t)getpid();
    response->uptime_ns = (uint64_t)(clock_monotonic_ns() - identity->start_ns);
    response->resident_bytes = resident_bytes();
    response->active_call_count = load.active_call_count;
    response->refused_call_count = load.refused_call_count;
    response->denied_call_count = load.denied_call_count;
    return rpc_list_method_stats(call, identity->server, &response->methods, &response->n_methods);
}

int rpc_add_stats(struct rpc_identity *identity, struct error *err) {
    static const struct kiln_service_v1_server_service_handlers handlers = {get_stats};
    return rpc_server_add(identity->server,
                          kiln_service_v1_server_service_bind(&handlers, identity), err);
}
