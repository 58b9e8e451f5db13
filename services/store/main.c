#include "libs/blobstore/serving.h"
#include "libs/rpc/program.h"
#include "services/store/services.h"

static int start(void *context, const struct rpc_host *host, struct error *err) {
    struct store_services *services = context;
    services->options.dir = host->dir;
    services->server = host->server;
    services->uploads = uploads_new();
    int r = services->uploads ? store_open(&services->options, &services->store, err) : -ENOMEM;
    r = r ?: bucket_try(&services->options.bucket, services->store->bucket, err);
    struct rpc_service all[] = {
        capabilities_service_bind(services), action_service_bind(services),
        cas_service_bind(services),          stream_service_bind(services),
        stats_service_bind(services),
    };
    static struct blob_service wrappers[ARRAY_SIZE(all)];
    for (size_t i = 0; i < ARRAY_SIZE(all) && r >= 0; i++)
        r = blob_service_add(&wrappers[i], host->server, all[i], err);
    return r;
}

static bool tick(void *context) {
    uploads_sweep(((struct store_services *)context)->uploads, false);
    return false;
}

static void stop(void *context) {
    struct store_services *services = context;
    uploads_free(services->uploads);
    store_free(services->store);
}

int main(int argc, char **argv) {
    struct store_services services = {
        .options = {.max_size_bytes = UINT64_C(10) << 30, .s3_refresh_secs = STORE_REFRESH_SECS},
    };
    struct store_options *options = &services.options;
    const struct flag flags[] = {
        {"max-size", FLAG_SIZE, &options->max_size_bytes, "SIZE",
         "Evict the disk's least recently used objects above this size; 0 for no limit. Default: "
         "10G."},
        BUCKET_FLAGS(options->bucket, "Keep everything in this bucket, with the disk as a tier."),
        {"s3-refresh-secs", FLAG_NUMBER, &options->s3_refresh_secs, "N",
         "Renew an object of this age when it is used, for lifecycle rules; 0 is never. Default: "
         "86400."},
        {0},
    };
    struct rpc_program program = {
        .name = "store",
        .summary = "The cache that a farm shares, for Kiln and Bazel.\n"
                   "It serves the cache half of the Remote Execution API.\n"
                   "\n"
                   "  kiln-store --listen 127.0.0.1:8980 --dir /var/cache/kiln\n"
                   "  kiln-store --listen 0.0.0.0:8980 --s3 s3://BUCKET/PREFIX \\\n"
                   "      --tls-cert tls.crt --tls-key tls.key --auth-tokens tokens",
        .flags = flags,
        .context = &services,
        .start = start,
        .tick = tick,
        .stop = stop,
    };
    return rpc_program_main(&program, argv);
}
