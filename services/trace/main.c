#include "libs/blobstore/serving.h"
#include "libs/rpc/program.h"
#include "services/trace/services.h"

static int start(void *context, const struct rpc_host *host, struct error *err) {
    struct trace_services *services = context;
    struct trace_options *options = &services->options;
    if (options->max_events == 0 || options->max_imports == 0)
        return error_set(err, -EINVAL, "--default-max-events and --max-imports are at least 1");
    options->storage.dir = host->dir;
    int r = storage_open(&services->storage, &options->storage, err);
    if (r < 0)
        return r;
    r = runs_new(&services->storage, options->retention, &services->runs);
    if (r < 0)
        return r;
    r = catalog_start_sweeping(runs_catalog(services->runs));
    if (r < 0)
        return r;
    r = binaries_new(&services->storage, &services->binaries);
    if (r < 0)
        return r;
    static struct blob_service traces, symbols;
    r = blob_service_add(&traces, host->server, trace_service_bind(services), err);
    if (r < 0)
        return r;
    return blob_service_add(&symbols, host->server, symbol_service_bind(services), err);
}

static void stop(void *context) {
    struct trace_services *services = context;
    binaries_free(services->binaries);
    runs_free(services->runs);
    storage_cleanup(&services->storage);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], INDEXER_ARGUMENT) == 0)
        return indexer_main();
    static struct trace_services services = {.options = {
                                                 .storage.max_cache_bytes = UINT64_C(10) << 30,
                                                 .retention.max_bytes = UINT64_C(10) << 30,
                                                 .max_events = 200000000,
                                                 .max_imports = 4,
                                                 .max_import_bytes = UINT64_C(64) << 30,
                                             }};
    struct trace_options *options = &services.options;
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
        BUCKET_FLAGS(options->storage.bucket, "Keep runs and binaries in this bucket."),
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
        .context = &services,
        .start = start,
        .stop = stop,
    };
    return rpc_program_main(&program, argv);
}
