#include "libs/base/chore.h"
#include "libs/base/clock.h"
#include "libs/blobstore/serving.h"
#include "libs/rpc/program.h"
#include "libs/symbols/indexer.h"
#include "services/heap/service.h"
#include "services/heap/storage/orphaned_jobs.h"

#define ADOPTION_INTERVAL_NS (5 * NS_PER_SECOND)

struct state {
    struct profiles_options options;
    struct profiles profiles;
    struct collector collector;
    struct blob_service service;
    struct chore *collection; /* may wait for the bucket or an indexer */
    bool has_live_session;
    int claim_fd;
    const char *orphans_dir;
    int64_t next_adoption_ns;
};

static void collect_and_adopt(void *context, const atomic_bool *stop) {
    struct state *state = context;
    state->has_live_session = collector_poll(&state->collector);
    if (state->orphans_dir && clock_monotonic_ns() >= state->next_adoption_ns) {
        orphaned_jobs_adopt(&state->collector, state->orphans_dir);
        state->next_adoption_ns = clock_monotonic_ns() + ADOPTION_INTERVAL_NS;
    }
}

static bool tick(void *context) {
    struct state *state = context;
    if (chore_is_busy(state->collection))
        return true;
    bool has_work = state->has_live_session || state->orphans_dir;
    chore_hasten(state->collection);
    return has_work;
}

static int start(void *context, const struct rpc_host *host, struct error *err) {
    struct state *state = context;
    state->options.stores.dir = host->dir;
    /* A file system without such locks has nobody to adopt it either. */
    state->claim_fd = job_dir_lock(host->dir);
    int r = profiles_init(&state->profiles, &state->options, err);
    if (r < 0)
        return r;
    r = catalog_start_sweeping(state->profiles.catalog);
    if (r < 0)
        return r;
    struct chore_options collection = {
        .work = collect_and_adopt,
        .context = state,
        .first_delay_ns = CHORE_NEVER_NS,
        .interval_ns = CHORE_NEVER_NS,
    };
    r = chore_new(&collection, &state->collection);
    if (r < 0)
        return r;
    return blob_service_add(&state->service, host->server, heap_service_bind(&state->collector),
                            err);
}

static void stop(void *context) {
    struct state *state = context;
    state->collector.is_stopping = true;
    chore_free(state->collection);
    profiles_cleanup(&state->profiles);
    fd_cleanup(&state->claim_fd);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], INDEXER_ARGUMENT) == 0)
        return indexer_main();
    static struct state state = {
        .options = {.retention.max_bytes = UINT64_C(10) << 30,
                    .stores.max_cache_bytes = UINT64_C(2) << 30},
        .collector = {&state.profiles, .lock = PTHREAD_MUTEX_INITIALIZER},
        .claim_fd = -1,
    };
    struct profiles_options *options = &state.options;
    const struct flag flags[] = {
        {"max-profiles-size", FLAG_SIZE, &options->retention.max_bytes, "SIZE",
         "Remove the oldest profiles above this size; 0 for no limit. Default: 10G."},
        {"max-profile-age-secs", FLAG_NUMBER, &options->retention.max_age_secs, "N",
         "Remove profiles that are older; 0, the default, keeps them."},
        {"max-indexes-size", FLAG_SIZE, &options->stores.max_cache_bytes, "SIZE",
         "For the indexes of binaries; 0 for no limit. Default: 2G."},
        {"debug-dir", FLAG_LIST, &options->debug_dirs, "DIR",
         "Look here for binaries that have gone, and for debug files. May be repeated."},
        {"adopt", FLAG_TEXT, &state.orphans_dir, "DIR",
         "Also store the profiles that jobs which have gone left in DIR/JOB/heap."},
        BUCKET_FLAGS(options->stores.bucket, "Keep profiles in this bucket."),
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
