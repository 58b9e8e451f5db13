/* Commands about the local services as a whole. */
#include "cli/cache.h"
#include "cli/gateway.h"
#include "kiln/gateway/v1/gateway.rpc.h"
#include "kiln/service/v1/service.rpc.h"
#include "libs/base/cleanup.h"
#include "libs/local/local.h"

enum {
    /* Longer than a service's own drain. */
    STOP_TIMEOUT_MS = 15000,
};

/* The usual ports make a URL that can be kept. If one is taken, any will do. */
static int start_on_port(const char *dir, const char *name, const char *const *usual,
                         const char *const *any, struct error *err) {
    return local_start_with(dir, name, usual, NULL) >= 0 ? 0
                                                         : local_start_with(dir, name, any, err);
}

static int start_all(const struct services *local, struct error *err) {
    static const char *const services[] = {"cache", "trace", "heap", "gpu"};
    static const char any[] = "--listen=127.0.0.1:0";
    char dir[PATH_MAX];
    int r = local_find_dir(local->dir, dir, err);
    for (size_t i = 0; i < ARRAY_SIZE(services) && r >= 0; i++)
        r = local_start(dir, services[i], err);
    if (r >= 0)
        r = start_on_port(dir, "store", (const char *[]){"--listen=127.0.0.1:8980", NULL},
                          (const char *[]){any, NULL}, err);
    /* One that `kiln status` started has no ports. */
    struct gateway_addresses known;
    if (r >= 0 && local_is_running(dir, "gateway") &&
        (find_addresses(local, &known, NULL) < 0 || !*known.http))
        r = local_stop(dir, "gateway", STOP_TIMEOUT_MS, err);
    if (r >= 0)
        r = start_on_port(
            dir, "gateway",
            (const char *[]){"--listen=127.0.0.1:8991", "--http=127.0.0.1:8990", NULL},
            (const char *[]){any, "--http=127.0.0.1:0", NULL}, err);
    return r < 0 ? r : 0;
}

static int up(const struct options *options, struct error *err) {
    struct services local = {.dir = options->services.dir};
    struct gateway_addresses addresses;
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Service__V1__GetStatsResponse *store = NULL;
    Kiln__Service__V1__GetStatsRequest request = KILN__SERVICE__V1__GET_STATS_REQUEST__INIT;
    int r = start_all(&local, err);
    if (r < 0)
        return r;
    r = find_addresses(&local, &addresses, err);
    if (r < 0)
        return r;
    r = services_connect_local(&options->services, "store", &client, err);
    if (r < 0)
        return r;
    r = kiln_service_v1_server_service_get_stats(client, &request, &store, err);
    if (r < 0)
        return r;
    Kiln__Gateway__V1__GetAddressesResponse all = KILN__GATEWAY__V1__GET_ADDRESSES_RESPONSE__INIT;
    all.gateway_http = addresses.http;
    all.gateway_grpc = addresses.grpc;
    all.store = store->address;
    if (options->json)
        return print_json(&all.base);
    printf("Kiln is at %s\n\n  gRPC    grpc://%s\n", all.gateway_http, all.gateway_grpc);
    if (*all.store)
        printf("  Store   grpc://%s\n", all.store);
    puts("\nThese ports admit only you, and whom KILN_ALLOW_USERS names. `kiln down` closes them.");
    return 0;
}

static int down(const struct options *options, struct error *err) {
    static const char *const services[] = {"gateway", "cache", "store", "trace", "heap", "gpu"};
    char dir[PATH_MAX];
    int r = local_find_dir(options->services.dir, dir, err);
    /* A daemon that does not answer is stopped all the same, and a cache fails no CI job. */
    if (r >= 0 && local_is_running(dir, "cache"))
        flush_cache(options, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(services) && r >= 0; i++)
        r = local_stop(dir, services[i], STOP_TIMEOUT_MS, err);
    return r < 0 ? r : 0;
}

const struct command service_commands[] = {
    {"up", "Start all services and the web UI on this machine, and print its URL.", true,
     .run = up},
    {"down", "Finish the uploads, and stop the local services. What they store is kept.", false,
     .run = down},
    {0},
};
