#include "services/cache/daemon/remote/prefetch_artifacts.h"

#include "libs/base/lock.h"
#include "services/cache/daemon/remote/artifact_downloads.h"

enum {
    /* The first batches are small, since the build is waiting for them. */
    FIRST_BATCH_COUNT = 16,
    MAX_BATCH_COUNT = 192,
    BYTES_PER_PLACE = 16 << 10, /* in a batch, on average */
    LARGE_BYTES = 4 << 20,
};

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
           prefetch_await_entry(prefetch, &prefetch->next_index))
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
    AUTO(entry) struct entry *entry = prefetch_decode_entry(prefetch->options.entries, index);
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
    int r = prefetch_begin_download(prefetch, &reapi, err);
    if (r < 0)
        return r;
    r = reapi_download_each(&reapi, downloads->blobs.items, downloads->blobs.count, err);
    if (r < 0)
        return r;
    /* Whoever needs one that is gone or damaged finds that out. */
    struct store_use use = {0};
    artifact_downloads_commit(downloads, &use.download_bytes, &(struct error){0});
    prefetch_count(prefetch, use);
    local_store_enforce_limit(downloads->store);
    return 0;
}

void prefetch_artifacts(struct prefetch *prefetch) {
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
