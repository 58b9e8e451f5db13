/* kiln cache ... */
#include <inttypes.h>
#include <stdio.h>

#include "cli/cache.h"
#include "kiln/cache/v1/cache.rpc.h"
#include "libs/base/text.h"
#include "libs/build_log/phases.h"

enum {
    /* Measuring, clearing or verifying walks the whole store. */
    TIMEOUT_MS = 3600000,
};

int connect_to_cache(const struct options *options, struct rpc_client **ret, struct error *err) {
    return rpc_client_new_local(options->services.dir, "cache",
                                &(struct rpc_client_options){.timeout_ms = TIMEOUT_MS}, ret, err);
}

struct phase {
    const char *name;
    uint64_t total_ns;
};

static double percent(uint64_t part, uint64_t whole) {
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void print_phases(const char *title, const struct phase *phases, size_t phase_count,
                         uint64_t total_ns, uint64_t run_count) {
    if (run_count == 0)
        return;
    const struct phase *dominant = phases;
    uint64_t rest_ns = total_ns;
    for (size_t i = 0; i < phase_count; i++) {
        dominant = phases[i].total_ns > dominant->total_ns ? &phases[i] : dominant;
        rest_ns -= phases[i].total_ns < rest_ns ? phases[i].total_ns : rest_ns;
    }
    printf("\n%-24s %10s\n", title, quantity_of_ns(total_ns / run_count).text);
    for (size_t i = 0; i <= phase_count; i++) {
        struct phase phase = i < phase_count ? phases[i] : (struct phase){"(other)", rest_ns};
        printf("  %-22s %10s %5.1f%%%s\n", phase.name,
               quantity_of_ns(phase.total_ns / run_count).text, percent(phase.total_ns, total_ns),
               &phases[i] == dominant ? "  <- dominant" : "");
    }
}

static void print_profile(const Kiln__Cache__V1__PhaseProfile *profile) {
#define PHASE(name) {#name, profile->name##_ns},
    const struct phase hit[] = {HIT_PHASES(PHASE)};
    const struct phase miss[] = {PHASE(compiler_exec) PHASE(include_scan) PHASE(hash_all)
                                     PHASE(artifact_store)};
#undef PHASE
    print_phases("Average hit", hit, ARRAY_SIZE(hit), profile->total_hit_ns, profile->hit_count);
    print_phases("Average miss", miss, ARRAY_SIZE(miss), profile->total_miss_ns,
                 profile->miss_count);
}

static void print_remote(const Kiln__Cache__V1__GetStatsResponse *stats) {
    const struct {
        const char *name;
        uint64_t count;
        struct quantity bytes;
    } rows[] = {
        {"hits", stats->remote_hit_count, quantity_of_bytes(stats->remote_download_bytes)},
        {"misses", stats->remote_miss_count, {""}},
        {"errors", stats->remote_error_count, {""}},
        {"not asked", stats->remote_skipped_count, {""}},
        {"uploads", stats->remote_upload_count, quantity_of_bytes(stats->remote_upload_bytes)},
        {"failed uploads", stats->remote_upload_failed_count, {""}},
        {"kept local", stats->remote_kept_local_count, {""}},
    };
    const char *title = "\nShared store\n";
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (rows[i].count > 0)
            printf("%s  %-22s %10" PRIu64 "%s%s\n", MOVE_LEAVING(title, ""), rows[i].name,
                   rows[i].count, *rows[i].bytes.text ? "  " : "", rows[i].bytes.text);
    for (size_t i = 0; i < stats->n_remotes; i++) {
        const Kiln__Cache__V1__Remote *remote = stats->remotes[i];
        printf("%s  %s", MOVE_LEAVING(title, ""), remote->url);
        if (remote->pending_count > 0)
            printf(" has %" PRIu64 " uploads to come%s", remote->pending_count,
                   remote->is_away ? ", and" : "");
        printf("%s%s\n", remote->is_away ? " is away: " : "",
               remote->is_away ? remote->trouble : "");
    }
}

static void print_stats(const Kiln__Cache__V1__GetStatsResponse *stats) {
    const Kiln__Cache__V1__PhaseProfile *profile = stats->phase_profile;
    uint64_t cacheable = profile->hit_count + profile->miss_count;
    printf("%-24s %10" PRIu64, "Hits", profile->hit_count);
    if (cacheable > 0)
        printf(" %5.1f%% of cacheable compiles", percent(profile->hit_count, cacheable));
    if (stats->other_checkout_count > 0)
        printf("\n  %-22s %10" PRIu64, "from other checkouts", stats->other_checkout_count);
    if (stats->imported_hit_count > 0)
        printf("\n  %-22s %10" PRIu64, "from imported archives", stats->imported_hit_count);
    if (stats->remote_hit_count > 0)
        printf("\n  %-22s %10" PRIu64, "from the shared store", stats->remote_hit_count);
    if (stats->waited_count > 0)
        printf("\n  %-22s %10" PRIu64, "shared while running", stats->waited_count);
    printf("\n%-24s %10" PRIu64 "\n", "Misses", profile->miss_count);
    if (stats->audit_count > 0)
        printf("  %-22s %10" PRIu64 "  of which %" PRIu64 " gave another result\n", "audited hits",
               stats->audit_count, stats->audit_difference_count);
    printf("%-24s %10" PRIu64 "\n", "Uncached", stats->uncached_count);
    for (size_t i = 0; i < stats->n_uncached; i++)
        if (stats->uncached[i]->count > 0)
            printf("  %-22s %10" PRIu64 "  %s\n", stats->uncached[i]->reason,
                   stats->uncached[i]->count, stats->uncached[i]->description);
    if (stats->damaged_count > 0)
        printf("%-24s %10" PRIu64 "  compiled again\n", "Damaged entries", stats->damaged_count);
    printf("%-24s %10s\n", "Time saved", quantity_of_ns(stats->time_saved_ns).text);
    printf("%-24s %10s  limit: %s; commands: %" PRIu64 "\n", "Size",
           quantity_of_bytes(stats->size_bytes).text,
           stats->max_size_bytes ? quantity_of_bytes(stats->max_size_bytes).text : "none",
           stats->command_count);
    if (stats->spare_bytes > 0)
        printf("  %-22s %10s  made ahead of the next hits\n", "spare copies",
               quantity_of_bytes(stats->spare_bytes).text);
    if (stats->evicted_file_count > 0)
        printf("%-24s %10s\n", "Evicted", quantity_of_bytes(stats->evicted_bytes).text);
    print_remote(stats);
    print_profile(profile);
}

static int stats(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Cache__V1__GetStatsResponse *response = NULL;
    Kiln__Cache__V1__GetStatsRequest request = KILN__CACHE__V1__GET_STATS_REQUEST__INIT;
    int r = connect_to_cache(options, &client, err);
    if (r < 0 || (r = kiln_cache_v1_cache_service_get_stats(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    if (!response->phase_profile)
        return error_set(err, -EBADMSG, "the answer has no phase profile");
    print_stats(response);
    return 0;
}

static int zero(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Cache__V1__ZeroStatsResponse *response = NULL;
    Kiln__Cache__V1__ZeroStatsRequest request = KILN__CACHE__V1__ZERO_STATS_REQUEST__INIT;
    int r = connect_to_cache(options, &client, err);
    if (r < 0 || (r = kiln_cache_v1_cache_service_zero_stats(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    puts("The statistics are at zero.");
    return 0;
}

static int clear(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Cache__V1__ClearResponse *response = NULL;
    Kiln__Cache__V1__ClearRequest request = KILN__CACHE__V1__CLEAR_REQUEST__INIT;
    int r = connect_to_cache(options, &client, err);
    if (r < 0 || (r = kiln_cache_v1_cache_service_clear(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    printf("Removed %s; commands: %" PRIu64 ".\n", quantity_of_bytes(response->removed_bytes).text,
           response->removed_command_count);
    return 0;
}

static int verify(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Cache__V1__VerifyResponse *response = NULL;
    Kiln__Cache__V1__VerifyRequest request = KILN__CACHE__V1__VERIFY_REQUEST__INIT;
    int r = connect_to_cache(options, &client, err);
    if (r < 0 || (r = kiln_cache_v1_cache_service_verify(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    printf("Checked %s; files: %" PRIu64 ".\n", quantity_of_bytes(response->checked_bytes).text,
           response->checked_file_count);
    if (response->damaged_file_count > 0)
        printf("Damaged and removed: %" PRIu64 ". Their commands will run again.\n",
               response->damaged_file_count);
    else
        puts("None is damaged.");
    return 0;
}

int flush_cache(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Cache__V1__FlushResponse *response = NULL;
    Kiln__Cache__V1__FlushRequest request = KILN__CACHE__V1__FLUSH_REQUEST__INIT;
    int r = connect_to_cache(options, &client, err);
    if (r < 0 || (r = kiln_cache_v1_cache_service_flush(client, &request, &response, err)) < 0)
        return r;
    uint64_t lost_count = response->pending_count + response->failed_count;
    if (options->json)
        r = print_json(&response->base);
    else if (lost_count > 0)
        fprintf(stderr, "kiln: entries not uploaded: %" PRIu64 "; %s\n", lost_count,
                response->trouble);
    if (r < 0)
        return r;
    return lost_count > 0;
}

const struct command cache_commands[] = {
    {"cache stats", "Show hits, misses, size, time saved, and where a compile's time goes.", true,
     .run = stats},
    {"cache zero",
     "Reset the statistics and the recent misses, and begin a new job. The entries are kept.", true,
     .run = zero},
    {"cache clear", "Remove all entries. The statistics are kept.", true, .run = clear},
    {"cache flush", "Wait until the entries on their way to the shared store are there.", true,
     .run = flush_cache},
    {"cache verify", "Read every stored file, and remove those that are damaged.", true,
     .run = verify},
    {0},
};
