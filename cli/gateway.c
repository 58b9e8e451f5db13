/* kiln status, and links to the web UI. */
#include "cli/gateway.h"

#include <inttypes.h>

#include "kiln/gateway/v1/gateway.rpc.h"
#include "libs/base/text.h"
#include "libs/local/local.h"

#define GATEWAY(name) Kiln__Gateway__V1__##name
#define BYTES(count) quantity_of_bytes(count).text

enum {
    ADDRESSES_TIMEOUT_MS = 2000,
};

int find_addresses(const struct services *services, struct gateway_addresses *ret,
                   struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) GATEWAY(GetAddressesResponse) *response = NULL;
    GATEWAY(GetAddressesRequest) request = KILN__GATEWAY__V1__GET_ADDRESSES_REQUEST__INIT;
    int r = services_connect(services, "gateway", &client, err);
    if (r < 0)
        return r;
    client->timeout_ms = ADDRESSES_TIMEOUT_MS;
    if ((r = kiln_gateway_v1_gateway_service_get_addresses(client, &request, &response, err)) < 0)
        return r;
    snprintf(ret->http, sizeof(ret->http), "%s", response->gateway_http);
    snprintf(ret->grpc, sizeof(ret->grpc), "%s", response->gateway_grpc);
    return 0;
}

void print_link(const struct options *options, const char *view, const char *id, FILE *out) {
    char dir[PATH_MAX];
    struct gateway_addresses addresses = {0};
    if (options->services.gateway_url ||
        (local_find_dir(options->services.dir, dir, NULL) == 0 && local_is_running(dir, "gateway")))
        find_addresses(&options->services, &addresses, NULL);
    if (!*addresses.http)
        return;
    fputs("kiln: see ", out);
    print_name(addresses.http, out);
    fprintf(out, "%s#/%s/%s\n", text_ends_with(addresses.http, "/") ? "" : "/", view, id);
}

static void print_cache(const GATEWAY(Overview) * overview) {
    const Kiln__Cache__V1__PhaseProfile *phases = overview->phase_profile;
    printf("Cache    %.1f%% hits: %" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64
           " uncached; %s saved\n",
           100 * overview->hit_rate, phases->hit_count, phases->miss_count,
           overview->uncached_count, quantity_of_ns(overview->time_saved_ns).text);
    const GATEWAY(Visitors) *visitors = overview->visitors;
    if (visitors->build_count)
        printf("         with %s%" PRIu64 " build%s of the last 24 hours from %" PRIu64
               " other machine%s\n",
               visitors->is_partial ? "at least " : "", visitors->build_count,
               visitors->build_count == 1 ? "" : "s", visitors->machine_count,
               visitors->machine_count == 1 ? "" : "s");
}

static void print_totals(const GATEWAY(Stats) * totals) {
    if (totals->store)
        printf("Store    %" PRIu64 " hits, %" PRIu64 " misses; %s on disk, %s read, %s written\n",
               totals->store->action_hit_count, totals->store->action_miss_count,
               BYTES(totals->store->size_bytes), BYTES(totals->store->read_bytes),
               BYTES(totals->store->written_bytes));
    if (totals->trace)
        printf("Traces   %" PRIu64 " runs, %s\n", totals->trace->run_count,
               BYTES(totals->trace->run_bytes));
    if (totals->heap)
        printf("Heap     %" PRIu64 " profiles, %s; %" PRIu64 " processes were killed\n",
               totals->heap->profile_count, BYTES(totals->heap->profile_bytes),
               totals->heap->killed_process_count);
    if (totals->gpu && totals->gpu->budget_bytes)
        printf("GPU      %s of %s free, %s reserved; %u blobs, %s\n",
               BYTES(totals->gpu->free_bytes), BYTES(totals->gpu->budget_bytes),
               BYTES(totals->gpu->reserved_bytes), totals->gpu->blob_count,
               BYTES(totals->gpu->blob_bytes));
}

static void print_instance(const GATEWAY(Instance) * instance) {
    printf("%-8s %-24s %-6s ", instance->service, instance->address,
           instance->health == KILN__GATEWAY__V1__HEALTH__HEALTH_UP     ? "up"
           : instance->health == KILN__GATEWAY__V1__HEALTH__HEALTH_SLOW ? "SLOW"
                                                                        : "DOWN");
    if (instance->server)
        printf("%9s %10s  ", quantity_of_ns(instance->latency_ns).text,
               BYTES(instance->server->resident_bytes));
    print_short_name(instance->server ? instance->server->host : instance->error, stdout);
    putchar('\n');
}

static int status(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) GATEWAY(GetOverviewResponse) *response = NULL;
    GATEWAY(GetOverviewRequest) request = KILN__GATEWAY__V1__GET_OVERVIEW_REQUEST__INIT;
    int r = services_connect(&options->services, "gateway", &client, err);
    if (r < 0 ||
        (r = kiln_gateway_v1_gateway_service_get_overview(client, &request, &response, err)) < 0)
        return r == -ENOSYS ? error_set(err, r, "KILN_GATEWAY is no kiln-gateway") : r;
    const GATEWAY(Overview) *overview = response->overview;
    if (!overview || !overview->phase_profile || !overview->visitors || !overview->totals)
        return error_set(err, -EIO, "the gateway's answer is not whole");
    if (options->json)
        return print_json(&overview->base);
    print_cache(overview);
    print_totals(overview->totals);
    printf("\n%-8s %-24s %-6s %9s %10s  %s\n", "Service", "Address", "Health", "Answer", "Memory",
           "Machine");
    for (size_t i = 0; i < overview->n_instances; i++)
        print_instance(overview->instances[i]);
    return 0;
}

const struct command gateway_commands[] = {
    {"status", "Show all services' figures and health: KILN_GATEWAY's farm, or this machine.", true,
     .run = status},
    {0},
};
