#include "services/cache/daemon/remote/prefetch.h"

#include <stdatomic.h>

#include "libs/base/lock.h"
#include "libs/base/parallel.h"
#include "services/cache/daemon/remote/artifact_downloads.h"
#include "services/cache/daemon/remote/remote_entry.h"
#include "services/cache/daemon/remote/retired_keys.h"

#define MAX_LOADING_WAIT_NS NS_PER_SECOND

enum {
    DOWNLOADER_COUNT = 3,
    /* The first batches are small, since the build is waiting for them. */
    FIRST_BATCH_COUNT = 16,
    MAX_BATCH_COUNT = 192,
    BYTES_PER_PLACE = 16 << 10, /* in a batch, on average */
    LARGE_BYTES = 4 << 20,
    PACKS_AT_ONCE = 4,
    MIN_HASHED_BYTES = 256 << 10,
    STALL_TIMEOUT_MS = 10000,
};

struct prefetch {
    struct prefetch_options options;
    pthread_t thread;
    atomic_bool is_stopping;
    atomic_bool has_ended;
    struct result_files lists[2];
    struct id_map retired;
    /* The entries' mutex guards these. */
    uint32_t next_index;
    VECTOR(uint32_t) large; /* entries that wait until the small ones are through */
    size_t next_large;
    uint64_t planned_bytes;
};

/* Nobody waits for all of it, so it may take any time as long as it moves. */
static int begin_download(struct prefetch *prefetch, struct reapi *reapi, struct error *err) {
    int r = remote_begin_at_once(prefetch->options.remote, reapi);
    if (r < 0)
        return r;
    r = remote_learn_abilities(prefetch->options.remote, reapi, err);
    reapi->deadline_ns = 0;
    reapi->client.stall_timeout_ms = STALL_TIMEOUT_MS;
    return r;
}

static void count_download(const struct prefetch *prefetch, struct store_use use) {
    build_entries_count(prefetch->options.entries, &use);
    counters_add(local_store_counters(prefetch->options.store),
                 &(struct tally){.remote_download_bytes = use.download_bytes});
}

/* --- The list. */

static int ask_for_list(void *context, size_t index, struct error *err) {
    struct prefetch *prefetch = context;
    const struct prefetch_options *options = &prefetch->options;
    struct reapi reapi;
    int r = remote_begin_at_once(options->remote, &reapi);
    if (r < 0)
        return r;
    if (index == 0)
        return retired_keys_get(&reapi, &prefetch->retired, err);
    int64_t start_ns = clock_monotonic_ns();
    r = used_list_get(&reapi, index == 1 ? &options->own_list : &options->main_list,
                      &prefetch->lists[index - 1], err);
    if (r < 0 && r != -ENOENT)
        return r;
    wait_policy_note_round_trip(remote_policy(options->remote), clock_monotonic_ns() - start_ns);
    return 0;
}

static int load_packs(struct prefetch *prefetch, const struct result_file *files, size_t count,
                      struct error *err) {
    struct buffer packs[PACKS_AT_ONCE] = {0};
    struct reapi_blob blobs[PACKS_AT_ONCE] = {0};
    for (size_t i = 0; i < count; i++)
        if (files[i].id.size <= MAX_PACK_BYTES + MAX_REMOTE_ENTRY_BYTES)
            blobs[i] = (struct reapi_blob){files[i].id, .sink = buffer_sink, &packs[i]};
    struct reapi reapi;
    int r = begin_download(prefetch, &reapi, err);
    if (r >= 0)
        r = reapi_download_each(&reapi, blobs, count, err);
    for (size_t i = 0; i < count; i++) {
        if (r >= 0 && blobs[i].result == 0)
            used_list_read_pack(buffer_span(&packs[i]), &prefetch->retired,
                                prefetch->options.entries);
        count_download(prefetch, (struct store_use){.download_bytes = packs[i].size});
        buffer_cleanup(&packs[i]);
    }
    return r;
}

static int load_list(struct prefetch *prefetch, struct error *err) {
    const struct prefetch_options *options = &prefetch->options;
    bool is_main = strcmp(options->own_list.hex.text, options->main_list.hex.text) == 0;
    int r = parallel_for(is_main ? 2 : 3, 3, ask_for_list, prefetch, err);
    const struct result_files *list = &prefetch->lists[prefetch->lists[0].list.count == 0];
    /* Also for a build that has ended, or the next list would lack the rest. */
    for (size_t i = 0; i < list->list.count && r >= 0;) {
        const struct result_file *file = &list->list.items[i];
        size_t left = list->list.count - i;
        size_t count = file->copy.size > 0 ? 1 : left < PACKS_AT_ONCE ? left : PACKS_AT_ONCE;
        if (file->copy.size > 0)
            used_list_read_pack(file->copy, &prefetch->retired, options->entries);
        else
            r = load_packs(prefetch, file, count, err);
        count_download(prefetch, (struct store_use){.download_bytes = file->copy.size});
        i += count;
    }
    return r;
}

static void load(struct prefetch *prefetch) {
    struct error err = {0};
    int r = load_list(prefetch, &err);
    if (r < 0)
        remote_end(prefetch->options.remote, r, &err);
    for (size_t i = 0; i < ARRAY_SIZE(prefetch->lists); i++)
        result_files_cleanup(&prefetch->lists[i]);
    struct build_entries *entries = prefetch->options.entries;
    HOLD(&entries->mutex);
    entries->is_loading = false;
    pthread_cond_broadcast(&entries->changed);
}

/* With the entries' mutex held. Returns false if none is to come at that place. */
static bool await_entry(struct prefetch *prefetch, const uint32_t *index) {
    struct build_entries *entries = prefetch->options.entries;
    while (*index >= entries->listed.count && entries->is_loading && !prefetch->is_stopping)
        pthread_cond_wait(&entries->changed, &entries->mutex);
    return *index < entries->listed.count && !prefetch->is_stopping;
}

static struct entry *decode_entry(struct build_entries *entries, uint32_t index) {
    AUTO(buffer) struct buffer bytes = {0};
    if (build_entries_read(entries, index, &bytes) < 0)
        return NULL;
    pthread_mutex_lock(&entries->mutex);
    struct digest key = entries->listed.items[index].name.key;
    pthread_mutex_unlock(&entries->mutex);
    return remote_entry_decode(&key, buffer_span(&bytes));
}

/* --- Artifacts. */

struct batch {
    size_t count;
    uint32_t indexes[MAX_BATCH_COUNT];
    uint64_t bytes[MAX_BATCH_COUNT];
    struct artifact_downloads downloads;
};

/* With the entries' mutex held. */
static bool claim(struct build_entries *entries, uint32_t index) {
    struct listed_entry *entry = &entries->listed.items[index];
    if (entry->artifacts != ARTIFACTS_WAITING)
        return false;
    entry->artifacts = ARTIFACTS_COMING;
    entry->coming_since_ns = clock_monotonic_ns();
    return true;
}

/* Returns the next entry that nobody has claimed, or ID_NONE. */
static uint32_t claim_next(struct prefetch *prefetch, bool waits) {
    struct build_entries *entries = prefetch->options.entries;
    HOLD(&entries->mutex);
    while ((waits || prefetch->next_index < entries->listed.count) &&
           await_entry(prefetch, &prefetch->next_index))
        if (claim(entries, prefetch->next_index++))
            return prefetch->next_index - 1;
    return ID_NONE;
}

static uint32_t claim_large(struct prefetch *prefetch) {
    struct build_entries *entries = prefetch->options.entries;
    HOLD(&entries->mutex);
    while (prefetch->next_large < prefetch->large.count && !prefetch->is_stopping)
        if (claim(entries, prefetch->large.items[prefetch->next_large++]))
            return prefetch->large.items[prefetch->next_large - 1];
    return ID_NONE;
}

/* On a slow link it would hold up all behind it, and the build may not even need it. */
static void put_off(struct prefetch *prefetch, uint32_t index) {
    struct build_entries *entries = prefetch->options.entries;
    HOLD(&entries->mutex);
    entries->listed.items[index].artifacts = ARTIFACTS_WAITING;
    vector_push(&prefetch->large, index);
    pthread_cond_broadcast(&entries->changed);
}

static bool reserve(struct prefetch *prefetch, uint64_t bytes) {
    const struct prefetch_options *options = &prefetch->options;
    HOLD(&options->entries->mutex);
    if (bytes > options->max_bytes - prefetch->planned_bytes ||
        local_store_why_too_large(options->store, prefetch->planned_bytes + bytes))
        return false;
    prefetch->planned_bytes += bytes;
    return true;
}

/* Returns -EFBIG if it takes more than `max_bytes`, and else fails if the entry is left to whoever
 * needs it. */
static int plan(struct prefetch *prefetch, uint32_t index, uint64_t max_bytes,
                struct artifact_downloads *downloads) {
    AUTO(entry) struct entry *entry = decode_entry(prefetch->options.entries, index);
    if (!entry)
        return -EBADMSG;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(entry->result);
    result_decode(&in, outputs, &result);
    struct artifact artifacts[MAX_ARTIFACTS];
    size_t count = 0;
    for (size_t i = 0, all = in.failed ? 0 : result_list_artifacts(&result, artifacts); i < all;
         i++)
        if (!local_store_has_artifact(downloads->store, &artifacts[i]))
            artifacts[count++] = artifacts[i];
    uint64_t bytes = artifacts_total_size(artifacts, count);
    if (bytes > max_bytes)
        return -EFBIG;
    int r = reserve(prefetch, bytes) ? 0 : -ENOSPC;
    for (size_t i = 0; i < count && r >= 0; i++)
        r = artifact_downloads_add(downloads, &artifacts[i]);
    return r;
}

static void settle(struct build_entries *entries, uint32_t index, bool has_come, uint64_t bytes) {
    HOLD(&entries->mutex);
    struct listed_entry *entry = &entries->listed.items[index];
    entry->artifacts = has_come ? ARTIFACTS_PREFETCHED : ARTIFACTS_LEFT;
    entry->prefetched_bytes = has_come ? bytes : 0;
    entries->counts.prefetched_count += has_come;
    entries->counts.prefetched_bytes += entry->prefetched_bytes;
    pthread_cond_broadcast(&entries->changed);
}

static void add_to_batch(struct prefetch *prefetch, uint32_t index, uint64_t max_bytes,
                         struct batch *batch) {
    uint64_t earlier_bytes = batch->downloads.bytes;
    int r = plan(prefetch, index, max_bytes, &batch->downloads);
    if (r == -EFBIG) {
        put_off(prefetch, index);
    } else if (r < 0) {
        settle(prefetch->options.entries, index, false, 0);
    } else {
        batch->bytes[batch->count] = batch->downloads.bytes - earlier_bytes;
        batch->indexes[batch->count++] = index;
    }
}

/* Returns false if there is nothing more to get. */
static bool fill_batch(struct prefetch *prefetch, size_t max_count, struct batch *batch) {
    uint32_t index;
    while (batch->count < max_count && batch->downloads.bytes < max_count * BYTES_PER_PLACE &&
           (index = claim_next(prefetch, batch->count == 0)) != ID_NONE)
        add_to_batch(prefetch, index, LARGE_BYTES, batch);
    while (batch->count == 0 && (index = claim_large(prefetch)) != ID_NONE)
        add_to_batch(prefetch, index, UINT64_MAX, batch);
    return batch->count > 0;
}

static int download_batch(struct prefetch *prefetch, struct artifact_downloads *downloads,
                          struct error *err) {
    if (downloads->blobs.count == 0)
        return 0;
    struct reapi reapi;
    int r = begin_download(prefetch, &reapi, err);
    if (r < 0)
        return r;
    r = reapi_download_each(&reapi, downloads->blobs.items, downloads->blobs.count, err);
    if (r < 0)
        return r;
    /* Whoever needs one that is gone or damaged finds that out. */
    struct store_use use = {0};
    artifact_downloads_commit(downloads, &use.download_bytes, &(struct error){0});
    count_download(prefetch, use);
    local_store_enforce_limit(downloads->store);
    return 0;
}

static void download_artifacts(struct prefetch *prefetch) {
    const struct prefetch_options *options = &prefetch->options;
    for (size_t max_count = FIRST_BATCH_COUNT;; max_count *= 4) {
        max_count = max_count < MAX_BATCH_COUNT ? max_count : MAX_BATCH_COUNT;
        struct batch batch = {
            .downloads = {options->store, options->validator, .stop = &prefetch->is_stopping}};
        bool has_more = fill_batch(prefetch, max_count, &batch);
        struct error err = {0};
        int r = has_more ? download_batch(prefetch, &batch.downloads, &err) : 0;
        if (r < 0 && !prefetch->is_stopping)
            remote_end(options->remote, r, &err);
        for (size_t i = 0; i < batch.count; i++)
            settle(options->entries, batch.indexes[i], r >= 0, batch.bytes[i]);
        artifact_downloads_cleanup(&batch.downloads);
        if (!has_more || r < 0)
            return;
    }
}

/* --- The toolchain. */

static void hash_large_inputs(const struct prefetch *prefetch, const struct input_set *set,
                              struct id_map *seen) {
    const struct validator *validator = prefetch->options.validator;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind != INPUT_FILE || input->stamp.size < MIN_HASHED_BYTES ||
            prefetch->is_stopping || id_map_find(seen, short_key_of(&input->digest)) != ID_NONE)
            continue;
        id_map_set(seen, short_key_of(&input->digest), 0);
        struct stamp stamp;
        struct file_facts unused;
        if (validator->disk->look(input->path, &stamp) == 0 && S_ISREG(stamp.mode) &&
            stamp.size == input->stamp.size)
            metadata_cache_get(validator->metadata, input->path, &stamp, &unused);
    }
}

static void hash_toolchain(struct prefetch *prefetch) {
    struct build_entries *entries = prefetch->options.entries;
    AUTO(id_map) struct id_map seen = {0};
    for (uint32_t index = 0;; index++) {
        pthread_mutex_lock(&entries->mutex);
        bool is_there = await_entry(prefetch, &index);
        pthread_mutex_unlock(&entries->mutex);
        if (!is_there)
            return;
        AUTO(entry) struct entry *entry = decode_entry(entries, index);
        if (entry)
            hash_large_inputs(prefetch, &entry->inputs, &seen);
    }
}

/* --- The threads. */

/* A build whose hits are all prefetched asks nothing else from which to learn that. */
static void measure_distance(struct prefetch *prefetch) {
    struct remote *remote = prefetch->options.remote;
    struct reapi reapi;
    while (wait_policy_wants_samples(remote_policy(remote)) && !prefetch->is_stopping &&
           remote_begin_at_once(remote, &reapi) == 0) {
        int64_t start_ns = clock_monotonic_ns();
        if (reapi_probe(&reapi, &(struct error){0}) < 0)
            return;
        wait_policy_note_round_trip(remote_policy(remote), clock_monotonic_ns() - start_ns);
    }
}

static int take_turn(void *context, size_t index, struct error *err) {
    if (index == 0) {
        load(context);
        measure_distance(context);
    } else if (index <= DOWNLOADER_COUNT) {
        download_artifacts(context);
    } else {
        hash_toolchain(context);
    }
    return 0;
}

static void *run(void *context) {
    struct prefetch *prefetch = context;
    parallel_for(DOWNLOADER_COUNT + 2, DOWNLOADER_COUNT + 2, take_turn, prefetch,
                 &(struct error){0});
    prefetch->has_ended = true;
    return NULL;
}

int prefetch_start(const struct prefetch_options *options, struct prefetch **ret) {
    AUTO(memory) struct prefetch *prefetch = calloc(1, sizeof(*prefetch));
    if (!prefetch)
        return -ENOMEM;
    prefetch->options = *options;
    options->entries->is_loading = true;
    options->entries->loading_end_ns = clock_monotonic_ns() + MAX_LOADING_WAIT_NS;
    int r = -pthread_create(&prefetch->thread, NULL, run, prefetch);
    if (r < 0) {
        options->entries->is_loading = false;
        return r;
    }
    *ret = MOVE(prefetch);
    return 0;
}

void prefetch_stop(struct prefetch *prefetch) {
    if (!prefetch)
        return;
    HOLD(&prefetch->options.entries->mutex);
    prefetch->is_stopping = true;
    pthread_cond_broadcast(&prefetch->options.entries->changed);
}

bool prefetch_has_ended(const struct prefetch *prefetch) {
    return !prefetch || prefetch->has_ended;
}

void prefetch_free(struct prefetch *prefetch) {
    if (!prefetch)
        return;
    prefetch_stop(prefetch);
    pthread_join(prefetch->thread, NULL);
    id_map_cleanup(&prefetch->retired);
    vector_cleanup(&prefetch->large);
    free(prefetch);
}
