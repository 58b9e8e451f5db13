#include "services/cache/daemon/remote/remote_fetch.h"

#include "libs/base/clock.h"
#include "services/cache/daemon/remote/artifact_downloads.h"
#include "services/cache/daemon/remote/remote_entry.h"
#include "services/cache/daemon/validate/environment.h"

/* After this much of a search, the launcher is close to giving up on the daemon. */
#define MAX_FETCH_NS (25 * NS_PER_SECOND)
/* A busy machine can hold up an answer for nearly so long. */
#define MIN_TIMEOUT_NS (500 * NS_PER_MS)
#define MAX_BATCH_PAUSE_NS (5 * NS_PER_MS)

struct fetch {
    struct remote *remote;
    struct build_entries *build;
    struct local_store *store;
    const struct validator *validator;
    struct lookup *lookup;
    struct shared_name name;
    struct forecast forecast;

    struct reapi reapi;
    bool is_away;
    int64_t left_ns; /* of the timeout */
    int64_t end_ns;
    int64_t waiting_since_ns;

    uint32_t listed_index; /* of the entry that is on offer, or ID_NONE */
    uint64_t run_ns;       /* of the latest entry whose inputs have matched */
    bool has_asked;
    bool is_too_far;
    bool is_taken;
    int result;            /* of the latest download of artifacts */
    const char *too_large; /* why the local store will not take them */
    struct store_use use;
    struct error err;
};

static void start_waiting(struct fetch *fetch, int64_t more_ns) {
    fetch->waiting_since_ns = clock_monotonic_ns();
    int64_t deadline_ns = fetch->waiting_since_ns + fetch->left_ns + more_ns;
    fetch->reapi.deadline_ns = deadline_ns < fetch->end_ns ? deadline_ns : fetch->end_ns;
}

/* Returns how long it took. */
static int64_t stop_waiting(struct fetch *fetch) {
    int64_t now_ns = clock_monotonic_ns();
    int64_t left_ns = fetch->reapi.deadline_ns - now_ns;
    fetch->left_ns = left_ns < fetch->left_ns ? left_ns : fetch->left_ns;
    fetch->use.wait_ns += (uint64_t)(now_ns - fetch->waiting_since_ns);
    return now_ns - fetch->waiting_since_ns;
}

static bool is_failure(int r) {
    return r < 0 && r != -ENOENT;
}

static int download(struct fetch *fetch, struct reapi_blob *blobs, size_t count, int64_t more_ns) {
    if (fetch->is_away)
        return -EHOSTDOWN;
    /* It pays to wait for others only if there are any, and a server is far. */
    int64_t pause_ns = fetch->forecast.is_far && !fetch->reapi.backend &&
                               remote_count_lookups(fetch->remote, 0) > 1
                           ? fetch->forecast.round_trip_ns / 16
                           : 0;
    start_waiting(fetch, more_ns);
    int r = remote_learn_abilities(fetch->remote, &fetch->reapi, &fetch->err);
    if (r >= 0)
        r = shared_batch_download(remote_batch(fetch->remote),
                                  pause_ns < MAX_BATCH_PAUSE_NS ? pause_ns : MAX_BATCH_PAUSE_NS,
                                  &fetch->reapi, blobs, count, &fetch->err);
    stop_waiting(fetch);
    return r;
}

/* --- Artifacts. */

static int choose_artifacts(struct fetch *fetch, const struct result *result,
                            struct artifact_downloads *downloads) {
    struct artifact artifacts[MAX_ARTIFACTS];
    size_t count = result_list_artifacts(result, artifacts);
    fetch->too_large =
        local_store_why_too_large(fetch->store, artifacts_total_size(artifacts, count));
    if (fetch->too_large)
        return -EFBIG;
    for (const struct artifact *at = artifacts; at < artifacts + count; at++) {
        /* A list keeps its own alive. */
        if (fetch->listed_index == ID_NONE)
            remote_keep_alive(fetch->remote, &(struct blob_id){at->digest, at->size});
        int r = local_store_reuse_artifact(fetch->store, at)
                    ? 0
                    : artifact_downloads_add(downloads, at);
        if (r < 0)
            return r;
    }
    return 0;
}

/* That is no call of this look-up's, so it neither uses up the timeout nor blames the store. */
static bool await_prefetch(struct fetch *fetch, int64_t run_ns) {
    int64_t mark = clock_monotonic_ns();
    int64_t patience_ns = (fetch->left_ns < MIN_TIMEOUT_NS ? fetch->left_ns : MIN_TIMEOUT_NS) +
                          4 * fetch->forecast.round_trip_ns + run_ns;
    fetch->is_too_far = !build_entries_claim(
        fetch->build, fetch->listed_index, patience_ns < MAX_FETCH_NS ? patience_ns : MAX_FETCH_NS);
    fetch->use.wait_ns += clock_lap_ns(&mark);
    return !fetch->is_too_far;
}

static int download_artifacts(struct fetch *fetch, const struct result *result) {
    /* Bytes that keep coming are worth as long as the compile would take. */
    int64_t run_ns =
        (int64_t)(result->compile_ns < MAX_FETCH_NS ? result->compile_ns : MAX_FETCH_NS);
    if (fetch->listed_index != ID_NONE && !fetch->is_away && !await_prefetch(fetch, run_ns))
        return -ENOENT;
    AUTO(artifact_downloads)
    struct artifact_downloads downloads = {fetch->store, .validator = fetch->validator};
    int r = choose_artifacts(fetch, result, &downloads);
    if (r < 0 || downloads.blobs.count == 0)
        return r;
    fetch->is_too_far = fetch->forecast.is_far && 2 * run_ns < fetch->forecast.round_trip_ns;
    if (fetch->is_too_far)
        return -ENOENT;
    r = download(fetch, downloads.blobs.items, downloads.blobs.count, run_ns);
    if (r < 0)
        return r;
    return artifact_downloads_commit(&downloads, &fetch->use.download_bytes, &fetch->err);
}

static bool fetch_artifacts(void *context, const struct result *result) {
    struct fetch *fetch = context;
    fetch->run_ns = result->compile_ns;
    fetch->result = download_artifacts(fetch, result);
    return fetch->result >= 0;
}

/* --- Entries. */

static bool goes_on(const struct fetch *fetch, int r) {
    return !is_failure(r) && !fetch->is_taken && !fetch->is_too_far;
}

/* An entry that is malformed, or whose artifacts are gone, is passed over. */
static int offer_entry(struct fetch *fetch, struct span bytes) {
    AUTO(entry) struct entry *entry = remote_entry_decode(&fetch->name.key, bytes);
    if (!entry)
        return 0;
    struct candidate candidate = {entry, ORIGIN_OTHER_MACHINE, fetch_artifacts, fetch};
    fetch->result = 0;
    fetch->is_taken = fetch->lookup->offer(fetch->lookup, &candidate);
    if (!fetch->is_taken || !fetch->build)
        return fetch->result;
    uint32_t index = fetch->listed_index;
    if (index == ID_NONE)
        index = build_entries_add(fetch->build, (struct listed_entry){fetch->name, .is_new = true},
                                  bytes);
    if (index != ID_NONE)
        build_entries_note_hit(fetch->build, index);
    return 0;
}

static int offer_prefetched(struct fetch *fetch) {
    uint32_t indexes[MAX_ENTRIES];
    start_waiting(fetch, 0);
    size_t count = build_entries_find(fetch->build, &fetch->name.key, indexes);
    stop_waiting(fetch);
    int r = 0;
    for (size_t i = 0; i < count && goes_on(fetch, r); i++) {
        AUTO(buffer) struct buffer bytes = {0};
        fetch->listed_index = indexes[i];
        if (build_entries_read(fetch->build, indexes[i], &bytes) >= 0)
            r = offer_entry(fetch, buffer_span(&bytes));
    }
    fetch->listed_index = ID_NONE;
    return r;
}

/* Leaves out those that would take too much memory. */
static int offer_files(struct fetch *fetch, const struct result_file *files, size_t count) {
    struct buffer contents[MAX_ENTRIES] = {0};
    struct reapi_blob blobs[MAX_ENTRIES] = {0};
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (files[i].copy.size > 0 || files[i].id.size > MAX_REMOTE_ENTRY_BYTES - bytes)
            continue;
        blobs[i] = (struct reapi_blob){files[i].id, .sink = buffer_sink, &contents[i]};
        bytes += files[i].id.size;
    }
    int r = bytes > 0 ? download(fetch, blobs, count, 0) : 0;
    for (size_t i = 0; i < count && goes_on(fetch, r); i++)
        if (blobs[i].result == 0)
            r = offer_entry(fetch, files[i].copy.size ? files[i].copy : buffer_span(&contents[i]));
    for (size_t i = 0; i < count; i++)
        buffer_cleanup(&contents[i]);
    return r;
}

static int ask(struct fetch *fetch) {
    AUTO(result_files) struct result_files manifest = {0};
    int64_t timeout_ns = (int64_t)fetch->reapi.client.stall_timeout_ms * NS_PER_MS;
    fetch->has_asked = true;
    start_waiting(fetch, 0);
    int r = remote_manifest_get(&fetch->reapi, &fetch->name.key, &manifest, &fetch->err);
    int64_t duration_ns = stop_waiting(fetch);
    if (is_failure(r))
        return r;
    wait_policy_note_round_trip(remote_policy(fetch->remote), duration_ns);
    remote_note_time_left(fetch->remote, timeout_ns - duration_ns);
    const struct result_file *files = manifest.list.items;
    size_t count = manifest.list.count;
    size_t copy_count = COUNT_LEADING(i, count, files[i].copy.size > 0);
    r = offer_files(fetch, files, copy_count);
    return copy_count < count && goes_on(fetch, r)
               ? offer_files(fetch, files + copy_count, count - copy_count)
               : r;
}

static int find(struct fetch *fetch) {
    AUTO(hint_list) struct hint_list retired;
    local_store_load_hints(fetch->store, HINT_RETIRED, &fetch->name.key, &retired);
    if (retired.count > 0) {
        cause_set(fetch->lookup->rejection, CAUSE_OTHER_MACHINE, "an audit has found it wrong");
        return 0;
    }
    int r = fetch->build ? offer_prefetched(fetch) : 0;
    if (!goes_on(fetch, r))
        return r;
    if (fetch->is_away || remote_is_away(fetch->remote))
        return -EHOSTDOWN;
    fetch->is_too_far = !fetch->forecast.is_worth_asking;
    return fetch->is_too_far ? 0 : ask(fetch);
}

/* A store that has fallen silent is not to cost a short command the whole timeout, unless the user
 * has chosen that. */
static void set_timeout(struct fetch *fetch, int64_t start_ns) {
    const struct forecast *forecast = &fetch->forecast;
    fetch->left_ns = fetch->reapi.deadline_ns - start_ns;
    fetch->reapi.client.stall_timeout_ms = (uint32_t)(fetch->left_ns / NS_PER_MS);
    int64_t enough_ns = MIN_TIMEOUT_NS + forecast->run_ns + 4 * forecast->round_trip_ns;
    if (forecast->run_ns && forecast->round_trip_ns && enough_ns < fetch->left_ns &&
        !environment_value(fetch->lookup->search->query.environment, "KILN_REMOTE_TIMEOUT_MS"))
        fetch->left_ns = enough_ns;
}

static void explain(const struct fetch *fetch, bool is_store_to_blame) {
    struct cause *rejection = fetch->lookup->rejection;
    if (fetch->too_large)
        cause_set(rejection, CAUSE_OTHER_MACHINE, "%s", fetch->too_large);
    else if (fetch->is_too_far && fetch->run_ns)
        cause_set(rejection, CAUSE_OTHER_MACHINE, "running it is quicker than the download");
    else if (rejection->kind == CAUSE_FIRST_SEEN && (is_store_to_blame || fetch->is_too_far))
        rejection->kind = fetch->is_too_far ? CAUSE_REMOTE_FAR : CAUSE_REMOTE_AWAY;
}

static void count(struct fetch *fetch, int result) {
    struct wait_policy *policy = remote_policy(fetch->remote);
    if (fetch->run_ns)
        wait_policy_note_run(policy, fetch->lookup->search, fetch->run_ns, false);
    if (fetch->has_asked)
        wait_policy_note_lookup(policy, (int64_t)fetch->use.wait_ns,
                                fetch->is_taken ? fetch->run_ns : 0);
    bool is_skipped = result == -EHOSTDOWN || (fetch->is_too_far && !fetch->has_asked);
    counters_add(local_store_counters(fetch->store),
                 &(struct tally){
                     .remote_skipped_count = is_skipped,
                     .remote_error_count = is_failure(result) && !is_skipped,
                     .remote_miss_count = !fetch->is_taken && !is_failure(result) && !is_skipped,
                     .remote_download_bytes = fetch->use.download_bytes,
                 });
    fetch->lookup->tally->remote_wait_ns += fetch->use.wait_ns;
    fetch->use.lookup_count = !is_skipped;
    fetch->use.skipped_count = is_skipped && fetch->is_too_far;
    fetch->use.hit_count = fetch->is_taken;
    if (fetch->build)
        build_entries_count(fetch->build, &fetch->use);
}

bool remote_fetch(struct remote *remote, struct build_entries *build, struct local_store *store,
                  const struct validator *validator, struct lookup *lookup) {
    struct fetch fetch = {
        .remote = remote,
        .build = build,
        .store = store,
        .validator = validator,
        .lookup = lookup,
        .name = remote_name_of_command(validator, lookup->search),
        .forecast = wait_policy_forecast(remote_policy(remote), lookup->search),
        .listed_index = ID_NONE,
    };
    int64_t start_ns = clock_monotonic_ns();
    fetch.end_ns = start_ns + MAX_FETCH_NS;
    fetch.is_away = remote_begin_at_once(remote, &fetch.reapi) < 0;
    set_timeout(&fetch, start_ns);
    remote_count_lookups(remote, 1);
    int r = find(&fetch);
    remote_count_lookups(remote, -1);
    bool is_store_to_blame = remote_end(remote, r, &fetch.err);
    if (!fetch.is_taken)
        explain(&fetch, is_store_to_blame);
    /* That is no fault of the shared store's. */
    count(&fetch, fetch.too_large ? -ENOENT : r);
    return fetch.is_taken;
}
