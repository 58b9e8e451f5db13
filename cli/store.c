/* kiln store ... */
#include <inttypes.h>
#include <stdio.h>

#include "cli/client.h"
#include "kiln/store/v1/store.rpc.h"
#include "libs/base/text.h"
#include "libs/direct_s3/direct_s3.h"
#include "libs/local/local.h"
#include "libs/rpc/store_client.h"

static int connect_to_store(const struct options *options, struct rpc_client **ret,
                            struct error *err) {
    const char *remote = rpc_own_variable(NULL, "KILN_REMOTE");
    if (remote && direct_s3_is_url(remote))
        return error_set(err, -ENOTSUP,
                         "KILN_REMOTE is a bucket, with no server to keep statistics; "
                         "`kiln cache stats` has this machine's hits and uploads");
    if (remote) {
        struct rpc_url url;
        char title[sizeof(struct shown_url) + 64];
        snprintf(title, sizeof(title), "kiln-store at %s", shown_url_of(remote).text);
        return services_connect_remote_store(title, &url, ret, err);
    }
    char dir[PATH_MAX];
    int r = local_find_dir(options->services.dir, dir, err);
    if (r >= 0 && !local_is_running(dir, "store"))
        return error_set(err, -ENOENT, "KILN_REMOTE is not set, and no kiln-store runs in %s", dir);
    return r < 0 ? r
                 : rpc_client_new_local(dir, "store", &(struct rpc_client_options){0}, ret, err);
}

/* The bound of the bucket that holds the call at this rank. */
static struct quantity percentile(const Kiln__Service__V1__MethodStats *method, unsigned percent) {
    uint64_t count = 0;
    for (size_t i = 0; i < method->n_latency; i++)
        if ((count += method->latency[i]->count) * 100 >= method->call_count * percent &&
            method->latency[i]->max_ns)
            return quantity_of_ns(method->latency[i]->max_ns);
    return (struct quantity){"longer"};
}

static void print_stats(const Kiln__Store__V1__GetStatsResponse *stats) {
    printf("Actions   %" PRIu64 " hits, %" PRIu64 " misses (%" PRIu64 " no longer whole), %" PRIu64
           " written\n",
           stats->action_hit_count, stats->action_miss_count, stats->action_incomplete_count,
           stats->action_write_count);
    printf("Blobs     %" PRIu64 " hits (%s), %" PRIu64 " misses, %" PRIu64 " written (%s)\n",
           stats->blob_hit_count, quantity_of_bytes(stats->read_bytes).text, stats->blob_miss_count,
           stats->blob_write_count, quantity_of_bytes(stats->written_bytes).text);
    printf("Disk      %s in %" PRIu64 " objects; limit: %s\n",
           quantity_of_bytes(stats->size_bytes).text, stats->object_count,
           stats->max_size_bytes ? quantity_of_bytes(stats->max_size_bytes).text : "none");
    printf("Removed   %" PRIu64 " evicted (%s), %" PRIu64 " damaged\n", stats->evicted_count,
           quantity_of_bytes(stats->evicted_bytes).text, stats->damaged_count);
    if (strcmp(stats->backend, "s3") == 0)
        printf("Tier      %" PRIu64 " hits, %" PRIu64 " misses\n"
               "S3        %" PRIu64 " requests, %" PRIu64 " retries, %" PRIu64 " errors, %" PRIu64
               " objects renewed\n",
               stats->tier_hit_count, stats->tier_miss_count, stats->s3_request_count,
               stats->s3_retry_count, stats->s3_error_count, stats->s3_refresh_count);
    printf("\n%-22s %10s %12s %12s\n", "Method", "Calls", "50% within", "99% within");
    for (size_t i = 0; i < stats->n_methods; i++) {
        const Kiln__Service__V1__MethodStats *method = stats->methods[i];
        if (method->call_count > 0)
            printf("%-22s %10" PRIu64 " %12s %12s\n", path_basename(method->path),
                   method->call_count, percentile(method, 50).text, percentile(method, 99).text);
    }
}

static int stats(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Store__V1__GetStatsResponse *response = NULL;
    Kiln__Store__V1__GetStatsRequest request = KILN__STORE__V1__GET_STATS_REQUEST__INIT;
    int r = connect_to_store(options, &client, err);
    if (r >= 0)
        r = kiln_store_v1_store_service_get_stats(client, &request, &response, err);
    if (r == -ENOSYS)
        return error_set(err, r, "KILN_REMOTE is no kiln-store, and has no such statistics");
    if (r < 0 || options->json)
        return r < 0 ? r : print_json(&response->base);
    print_stats(response);
    return 0;
}

const struct command store_commands[] = {
    {"store stats",
     "Show the counts and latencies of the store at KILN_REMOTE, or of the local one.", true,
     .run = stats},
    {0},
};
