#include <malloc.h>

#include "libs/base/clock.h"
#include "libs/base/log.h"
#include "services/gateway/gateway.h"

struct state {
    struct farm_options farm_options;
    struct http_options http_options;
    struct farm *farm;
    struct gateway gateway;
    struct http *http;
};

static int start(void *context, const struct rpc_host *host, struct error *err) {
    struct state *state = context;
    struct gateway *gateway = &state->gateway;
    struct farm_options *options = &state->farm_options;
    if (options->deadline_ns < NS_PER_MS || options->resolve_interval_ns < NS_PER_MS ||
        options->deadline_ns > 600 * NS_PER_SECOND)
        return error_set(err, -EINVAL,
                         "--deadline and --resolve-interval take a time such as 500ms");
    options->dir = host->dir;
    options->run_fd = host->run_fd;
    int r = farm_new(options, &state->farm, err);
    if (r < 0)
        return r;
    gateway->overviews.farm = gateway->relays.farm = state->farm;
    gateway->identity = host->identity;
    if (state->http_options.address) {
        r = http_new(&state->http_options, host, &gateway->overviews, &gateway->relays,
                     &state->http, err);
        if (r < 0)
            return r;
        log_info("the web UI is at %s", http_url(state->http));
    }
    gateway->http_url = state->http_options.public_url
                            ?: state->http ? http_url(state->http)
                                           : NULL;
    return rpc_server_add(host->server, gateway_service_bind(gateway), err)
               ?: proxy_add_services(gateway, host->server, err);
}

static bool tick(void *context) {
    struct state *state = context;
    relays_cancel_stale(&state->gateway.relays);
    if (state->http)
        http_refresh(state->http);
    /* A browser may come at any time, and could not start it. */
    return state->http;
}

static void drain(void *context) {
    struct state *state = context;
    if (state->http)
        http_drain(state->http);
}

static void stop(void *context) {
    struct state *state = context;
    http_free(state->http);
    overviews_cleanup(&state->gateway.overviews);
    farm_free(state->farm);
    arena_cleanup(&state->gateway.arena);
    for (enum service service = 0; service < SERVICE_COUNT; service++)
        vector_cleanup(&state->farm_options.urls[service]);
    vector_cleanup(&state->http_options.hosts);
}

int main(int argc, char **argv) {
    /* Each viewer has a thread, and an arena for each would keep what it once used. */
    mallopt(M_ARENA_MAX, 2);
    static struct state state = {
        .farm_options = {.deadline_ns = NS_PER_SECOND, .resolve_interval_ns = 2 * NS_PER_SECOND},
        .gateway = {.overviews = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .finished = PTHREAD_COND_INITIALIZER},
                    .relays = {.lock = PTHREAD_MUTEX_INITIALIZER}},
    };
    struct flag_list *urls = state.farm_options.urls;
    const struct flag flags[] = {
        {"cache-at", FLAG_LIST, &urls[SERVICE_CACHE], "URL",
         "grpc[s]://HOST:PORT, or several with commas. Each of a name's addresses is a replica."},
        {"store-at", FLAG_LIST, &urls[SERVICE_STORE], "URL", "Likewise."},
        {"trace-at", FLAG_LIST, &urls[SERVICE_TRACE], "URL", "Likewise."},
        {"heap-at", FLAG_LIST, &urls[SERVICE_HEAP], "URL", "Likewise."},
        {"gpu-at", FLAG_LIST, &urls[SERVICE_GPU], "URL",
         "Likewise. With none of the five, it serves the services of --dir."},
        {"deadline", FLAG_TIME, &state.farm_options.deadline_ns, "TIME",
         "For an instance's statistics. Default: 1s."},
        {"resolve-interval", FLAG_TIME, &state.farm_options.resolve_interval_ns, "TIME",
         "Between looks at each name, and at its replicas' health. Default: 2s."},
        {"http", FLAG_TEXT, &state.http_options.address, "HOST:PORT",
         "Serve the web UI, JSON and /metrics, with the TLS and tokens of gRPC."},
        {"http-url", FLAG_TEXT, &state.http_options.public_url, "URL",
         "Where browsers reach it, for links. Its host is allowed."},
        {"http-host", FLAG_LIST, &state.http_options.hosts, "NAME",
         "Also answer to this name. Addresses and localhost are always allowed."},
        {0},
    };
    struct rpc_program program = {
        .name = "gateway",
        .summary = "Adds up the services' statistics, passes runs and profiles on, and serves the "
                   "web UI.\n"
                   "`kiln up` starts it.\n"
                   "\n"
                   "  kiln-gateway --http 127.0.0.1:8990\n"
                   "  kiln-gateway --listen 0.0.0.0:8991 --http 0.0.0.0:8990 --trace-at "
                   "grpcs://trace:8992 \\\n"
                   "      --tls-cert tls.crt --tls-key tls.key --auth-tokens tokens",
        .flags = flags,
        .context = &state,
        .start = start,
        .tick = tick,
        .drain = drain,
        .stop = stop,
    };
    return rpc_program_main(&program, argv);
}
