#include <pthread.h>

#include "libs/base/clock.h"
#include "libs/base/log.h"
#include "libs/rpc/program.h"
#include "services/trace/services.h"

#define SWEEP_INTERVAL_NS (300 * NS_PER_SECOND)

struct state {
    struct trace_services services;
    /* A sweep waits for the bucket, so it has a thread of its own. */
    bool is_sweeping;
    pthread_t sweeper;
    int64_t next_sweep_ns;
};

static int start(void *context, const struct rpc_host *host, struct error *err) {
    struct trace_services *services = &((struct state *)context)->services;
    struct trace_options *options = &services->options;
    if (options->max_events == 0 || options->max_imports == 0)
        return error_set(err, -EINVAL, "--default-max-events and --max-imports are at least 1");
    options->storage.dir = host->dir;
    int r = storage_open(&services->storage, &options->storage, err);
    if (r == 0 && (!(services->runs = runs_new(&services->storage, options->retention)) ||
                   !(services->binaries = binaries_new(&services->storage))))
        r = -ENOMEM;
    return r ?: rpc_server_add(host->server, trace_service_bind(services), err)
                    ?: rpc_server_add(host->server, symbol_service_bind(services), err);
}

static void *sweep(void *runs) {
    struct error err = {0};
    int r = runs_sweep(runs, &err);
    if (r < 0)
        log_warning("remove old runs: %s", error_text(&err, r));
    return NULL;
}

static bool tick(void *context) {
    struct state *state = context;
    state->is_sweeping = state->is_sweeping && pthread_tryjoin_np(state->sweeper, NULL) != 0;
    if (state->is_sweeping || (!atomic_exchange(&state->services.is_sweep_due, false) &&
                               clock_monotonic_ns() < state->next_sweep_ns))
        return false;
    int64_t age_ns = state->services.options.retention.max_age_secs * NS_PER_SECOND;
    state->next_sweep_ns =
        clock_monotonic_ns() +
        (age_ns && age_ns / 4 < SWEEP_INTERVAL_NS ? age_ns / 4 : SWEEP_INTERVAL_NS);
    state->is_sweeping = pthread_create(&state->sweeper, NULL, sweep, state->services.runs) == 0;
    return false;
}

static void stop(void *context) {
    struct state *state = context;
    if (state->is_sweeping)
        pthread_join(state->sweeper, NULL);
    binaries_free(state->services.binaries);
    runs_free(state->services.runs);
    storage_cleanup(&state->services.storage);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], INDEXER_ARGUMENT) == 0)
        return indexer_main();
    static struct state state = {.services.options = {
                                     .storage.max_cache_bytes = UINT64_C(10) << 30,
                                     .retention.max_bytes = UINT64_C(10) << 30,
                                     .max_events = 200000000,
                                     .max_imports = 4,
                                     .max_import_bytes = UINT64_C(64) << 30,
                                 }};
    struct trace_options *options = &state.services.options;
    const struct flag flags[] = {
        {"max-runs-size", FLAG_SIZE, &options->retention.max_bytes, "SIZE",
         "Remove the oldest runs above this size; 0 for no limit. Default: 10G."},
        {"max-run-age-secs", FLAG_NUMBER, &options->retention.max_age_secs, "N",
         "Remove runs that are older; 0, the default, keeps them."},
        {"max-cache-size", FLAG_SIZE, &options->storage.max_cache_bytes, "SIZE",
         "For binaries, their indexes, and copies from the bucket; 0 for no limit. Default: 10G."},
        {"default-max-events", FLAG_NUMBER, &options->max_events, "N",
         "Drop a run's latest events beyond this, unless its import names a cap. Default: "
         "200000000."},
        {"max-import-size", FLAG_SIZE, &options->max_import_bytes, "SIZE",
         "Refuse a file that is larger without compression. Default: 64G."},
        {"max-imports", FLAG_NUMBER, &options->max_imports, "N",
         "Imports at once; more wait. Default: 4."},
        {"s3", FLAG_TEXT, &options->storage.s3_url, "s3://BUCKET[/PREFIX]",
         "Keep runs and binaries in this bucket. Reads the usual AWS_* variables."},
        {"s3-endpoint", FLAG_TEXT, &options->storage.s3_endpoint, "URL",
         "An S3 server other than Amazon's. Default: AWS_ENDPOINT_URL."},
        {0},
    };
    struct rpc_program program = {
        .name = "trace",
        .summary = "Takes in traces, symbolizes them, keeps them as runs, and answers queries.\n"
                   "`kiln trace` starts it when needed.\n"
                   "\n"
                   "  kiln-trace --listen 127.0.0.1:8992 --max-runs-size 50G\n"
                   "  kiln-trace --listen 0.0.0.0:8992 --s3 s3://BUCKET/PREFIX \\\n"
                   "      --tls-cert tls.crt --tls-key tls.key --auth-tokens tokens",
        .flags = flags,
        .context = &state,
        .start = start,
        .tick = tick,
        .stop = stop,
    };
    return rpc_program_main(&program, argv);
}
