#include "libs/base/clock.h"
#include "libs/base/log.h"
#include "libs/rpc/program.h"
#include "libs/symbols/indexer.h"
#include "services/heap/service.h"
#include "services/heap/storage/orphans.h"

#define SWEEP_INTERVAL_NS (300 * NS_PER_SECOND)
#define ADOPTION_INTERVAL_NS (5 * NS_PER_SECOND)

struct state {
    struct profiles_options options;
    struct profiles profiles;
    struct collector collector;
    /* A round may wait for the bucket or an indexer, so it has a thread of its own. */
    bool is_on_round;
    pthread_t round;
    bool has_live_session;
    int64_t next_sweep_ns;
    int claim_fd;
    const char *orphans_dir;
    int64_t next_adoption_ns;
};

static void *go_round(void *context) {
    struct state *state = context;
    state->has_live_session = collector_patrol(&state->collector);
    int64_t now_ns = clock_monotonic_ns();
    if (state->orphans_dir && now_ns >= state->next_adoption_ns) {
        orphans_adopt(&state->collector, state->orphans_dir);
        state->next_adoption_ns = clock_monotonic_ns() + ADOPTION_INTERVAL_NS;
    }
    if (!atomic_exchange(&state->collector.is_sweep_due, false) && now_ns < state->next_sweep_ns)
        return NULL;
    int64_t pause_ns = state->options.max_age_secs * NS_PER_SECOND / 4;
    state->next_sweep_ns =
        now_ns + (pause_ns && pause_ns < SWEEP_INTERVAL_NS ? pause_ns : SWEEP_INTERVAL_NS);
    struct error err = {0};
    int r = profiles_sweep(&state->profiles, &err);
    if (r < 0)
        log_warning("remove old profiles: %s", error_text(&err, r));
    return NULL;
}

static bool tick(void *context) {
    struct state *state = context;
    if (state->is_on_round && pthread_tryjoin_np(state->round, NULL) != 0)
        return true;
    bool has_work = state->has_live_session || state->orphans_dir;
    state->is_on_round = pthread_create(&state->round, NULL, go_round, state) == 0;
    return has_work;
}

static int start(void *context, const struct rpc_host *host, struct error *err) {
    struct state *state = context;
    state->options.dir = host->dir;
    /* A file system without such locks has nobody to adopt it either. */
    state->claim_fd = orphans_claim(host->dir);
    return profiles_init(&state->profiles, &state->options, err)
               ?: rpc_server_add(host->server, heap_service_bind(&state->collector), err);
}

static void stop(void *context) {
    struct state *state = context;
    state->collector.is_stopping = true;
    if (state->is_on_round)
        pthread_join(state->round, NULL);
    profiles_cleanup(&state->profiles);
    fd_cleanup(&state->claim_fd);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], INDEXER_ARGUMENT) == 0)
        return indexer_main();
    static struct state state = {
        .options = {.max_bytes = UINT64_C(10) << 30, .max_cache_bytes = UINT64_C(2) << 30},
        .collector = {&state.profiles, .lock = PTHREAD_MUTEX_INITIALIZER},
        .claim_fd = -1,
    };
    struct profiles_options *options = &state.options;
    const struct flag flags[] = {
        {"max-profiles-size", FLAG_SIZE, &options->max_bytes, "SIZE",
         "Remove the oldest profiles above this size; 0 for no limit. Default: 10G."},
        {"max-profile-age-secs", FLAG_NUMBER, &options->max_age_secs, "N",
         "Remove profiles that are older; 0, the default, keeps them."},
        {"max-indexes-size", FLAG_SIZE, &options->max_cache_bytes, "SIZE",
         "For the indexes of binaries; 0 for no limit. Default: 2G."},
        {"debug-dir", FLAG_LIST, &options->debug_dirs, "DIR",
         "Look here for binaries that have gone, and for debug files. May be repeated."},
        {"adopt", FLAG_TEXT, &state.orphans_dir, "DIR",
         "Also store the profiles that jobs which have gone left in DIR/JOB/heap."},
        {"s3", FLAG_TEXT, &options->s3_url, "s3://BUCKET[/PREFIX]",
         "Keep profiles in this bucket. Reads the usual AWS_* variables."},
        {"s3-endpoint", FLAG_TEXT, &options->s3_endpoint, "URL",
         "An S3 server other than Amazon's. Default: AWS_ENDPOINT_URL."},
        {0},
    };
    struct rpc_program program = {
        .name = "heap",
        .summary =
            "Collects allocation profiles, names their stacks, keeps them, and answers queries.\n"
            "`kiln heap` starts it when needed.\n"
            "\n"
            "  kiln-heap --debug-dir build/symbols\n"
            "  kiln-heap --listen 0.0.0.0:8993 --s3 s3://BUCKET/PREFIX \\\n"
            "      --tls-cert tls.crt --tls-key tls.key --auth-tokens tokens",
        .flags = flags,
        .context = &state,
        .start = start,
        .tick = tick,
        .stop = stop,
    };
    return rpc_program_main(&program, argv);
}
