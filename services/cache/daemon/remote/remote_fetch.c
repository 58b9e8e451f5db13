#include "services/cache/daemon/remote/remote_fetch.h"

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "services/cache/daemon/remote/remote_entry.h"

/* After this much of a search, the launcher is close to giving up on the daemon. */
#define MAX_FETCH_NS (25 * NS_PER_SECOND)

enum {
    MAX_ENTRY_BYTES = 32 << 20,
};

struct fetch {
    struct reapi reapi;
    struct local_store *store;
    const struct validator *validator;
    struct lookup *lookup;
    struct digest key;     /* in the shared store */
    int64_t left_ns;       /* of the timeout */
    int64_t first_left_ns; /* the same after the first answer */
    int64_t end_ns;
    bool is_taken;
    int result;            /* of the latest download of artifacts */
    const char *too_large; /* why the local store will not take them */
    struct tally tally;
    struct error err;
};

static void start_waiting(struct fetch *fetch, int64_t more_ns) {
    int64_t deadline_ns = clock_monotonic_ns() + fetch->left_ns + more_ns;
    fetch->reapi.deadline_ns = deadline_ns < fetch->end_ns ? deadline_ns : fetch->end_ns;
}

static void stop_waiting(struct fetch *fetch) {
    int64_t left_ns = fetch->reapi.deadline_ns - clock_monotonic_ns();
    fetch->left_ns = left_ns < fetch->left_ns ? left_ns : fetch->left_ns;
}

/* --- Artifacts. */

struct download {
    struct artifact artifact;
    struct staged_file file;
};

struct download_batch {
    size_t count;
    struct download *downloads;
    struct reapi_blob *blobs;
};

static void download_batch_cleanup(struct download_batch *batch) {
    for (size_t i = 0; i < batch->count; i++)
        staged_file_cleanup(&batch->downloads[i].file);
    free(batch->downloads);
    free(batch->blobs);
}

/* The local disk's errors must not pass for the remote's. */
static int write_piece(void *download, struct span piece) {
    return fd_write_all(((struct download *)download)->file.fd, piece) < 0 ? -ENOSPC : 0;
}

/* The sizes come from another machine, so their sum must not wrap. */
static uint64_t total_size(const struct artifact *artifacts, size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (artifacts[i].size > INT64_MAX / MAX_ARTIFACTS)
            return INT64_MAX;
        bytes += artifacts[i].size;
    }
    return bytes;
}

static int prepare_batch(struct fetch *fetch, const struct result *result,
                         struct download_batch *batch) {
    struct artifact artifacts[MAX_ARTIFACTS];
    size_t count = result_list_artifacts(result, artifacts);
    fetch->too_large = local_store_why_too_large(fetch->store, total_size(artifacts, count));
    if (fetch->too_large)
        return -EFBIG;
    batch->downloads = calloc(count + 1, sizeof(*batch->downloads));
    batch->blobs = calloc(count + 1, sizeof(*batch->blobs));
    if (!batch->downloads || !batch->blobs)
        return -ENOMEM;
    batch->count = count;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        struct download *download = &batch->downloads[i];
        download->artifact = artifacts[i];
        batch->blobs[i] =
            (struct reapi_blob){{artifacts[i].digest, artifacts[i].size}, .context = download};
        if (local_store_reuse_artifact(fetch->store, &artifacts[i]))
            continue;
        batch->blobs[i].sink = write_piece;
        if (artifacts[i].size > INT64_MAX / MAX_ARTIFACTS)
            return -ENOSPC;
        bytes += artifacts[i].size;
        if (!local_store_has_room(fetch->store, bytes) ||
            local_store_stage_artifact(fetch->store, &download->file) < 0)
            return -ENOSPC;
    }
    return 0;
}

/* This also tells the shared store that they are all in use, even those that are here already. */
static int check_presence(struct fetch *fetch, struct download_batch *batch) {
    start_waiting(fetch, 0);
    int r = reapi_find_missing(&fetch->reapi, batch->blobs, batch->count, &fetch->err);
    stop_waiting(fetch);
    if (r < 0)
        return r;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->blobs[i].sink && batch->blobs[i].is_missing)
            return -ENOENT;
    return 0;
}

static int commit_download(struct fetch *fetch, struct download *download) {
    const struct artifact *artifact = &download->artifact;
    if (!artifact_is_in(artifact, download->file.fd))
        return error_set(&fetch->err, -EBADMSG, "an entry has the wrong checksum for its output");
    metadata_cache_add_product(fetch->validator->metadata, download->file.fd, artifact);
    fetch->tally.remote_download_bytes += artifact->size;
    return local_store_commit_artifact(fetch->store, &download->file, artifact) < 0 ? -ENOSPC : 0;
}

static int download_artifacts(struct fetch *fetch, const struct result *result) {
    AUTO(download_batch) struct download_batch batch = {0};
    int r = prepare_batch(fetch, result, &batch);
    if (r < 0)
        return r;
    r = check_presence(fetch, &batch);
    if (r < 0)
        return r;
    /* Bytes that keep coming are worth as long as the compile would take. */
    start_waiting(fetch,
                  (int64_t)(result->compile_ns < MAX_FETCH_NS ? result->compile_ns : MAX_FETCH_NS));
    r = reapi_download(&fetch->reapi, batch.blobs, batch.count, &fetch->err);
    stop_waiting(fetch);
    if (r < 0)
        return r;
    for (size_t i = 0; i < batch.count; i++) {
        if (!batch.blobs[i].sink)
            continue;
        r = commit_download(fetch, &batch.downloads[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool fetch_artifacts(void *context, const struct result *result) {
    struct fetch *fetch = context;
    fetch->result = download_artifacts(fetch, result);
    return fetch->result >= 0;
}

/* --- Entries. */

/* An entry that is malformed, or whose artifacts are gone, is passed over. */
static int offer_entry(struct fetch *fetch, struct span bytes) {
    AUTO(entry) struct entry *entry = remote_entry_decode(&fetch->key, bytes);
    if (!entry)
        return 0;
    struct candidate candidate = {entry, ORIGIN_OTHER_MACHINE, fetch_artifacts, fetch};
    fetch->is_taken = fetch->lookup->offer(fetch->lookup, &candidate);
    return fetch->result == -ENOENT ? 0 : fetch->result;
}

/* Leaves out those that would take too much memory. Returns -ENOENT if any of them is gone. */
static int try_entries(struct fetch *fetch, RE(OutputFile) *const *files, size_t count) {
    struct buffer contents[MAX_ENTRIES] = {0};
    struct reapi_blob blobs[MAX_ENTRIES] = {0};
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        blobs[i].context = &contents[i];
        if (blob_id_parse(files[i]->digest, &blobs[i].id, NULL) == 0 &&
            blobs[i].id.size <= MAX_ENTRY_BYTES - bytes) {
            blobs[i].sink = buffer_sink;
            bytes += blobs[i].id.size;
        }
    }
    start_waiting(fetch, 0);
    int r = reapi_download(&fetch->reapi, blobs, count, &fetch->err);
    stop_waiting(fetch);
    for (size_t i = 0; i < count && r >= 0 && !fetch->is_taken; i++)
        r = offer_entry(fetch, buffer_span(&contents[i]));
    for (size_t i = 0; i < count; i++)
        buffer_cleanup(&contents[i]);
    return r;
}

static bool is_failure(int r) {
    return r < 0 && r != -ENOENT;
}

static int find(struct fetch *fetch) {
    AUTO(rpc_message) RE(ActionResult) *manifest = NULL;
    int r = remote_manifest_get(&fetch->reapi, &fetch->key, &manifest, &fetch->err);
    stop_waiting(fetch);
    fetch->first_left_ns = fetch->left_ns;
    if (r < 0 || manifest->n_output_files == 0)
        return r;
    size_t count = manifest->n_output_files < MAX_ENTRIES ? manifest->n_output_files : MAX_ENTRIES;
    /* Most often it is the latest. */
    r = try_entries(fetch, manifest->output_files, 1);
    if (fetch->is_taken || is_failure(r))
        return r;
    r = try_entries(fetch, manifest->output_files + 1, count - 1);
    if (r != -ENOENT)
        return r;
    /* One that is gone has failed the whole batch. */
    for (size_t i = 1; i < count; i++) {
        r = try_entries(fetch, manifest->output_files + i, 1);
        if (fetch->is_taken || is_failure(r))
            return r;
    }
    return r;
}

bool remote_fetch(struct remote *remote, struct local_store *store,
                  const struct validator *validator, struct lookup *lookup) {
    struct digest key = remote_key_of(validator, lookup->search);
    int64_t start_ns = clock_monotonic_ns();
    struct fetch fetch = {
        .store = store,
        .validator = validator,
        .lookup = lookup,
        .key = key,
        .left_ns = INT64_MAX,
        .end_ns = start_ns + MAX_FETCH_NS,
    };
    int r = remote_begin(remote, &fetch.reapi, &fetch.err);
    fetch.reapi.client.stall_timeout_ms =
        (uint32_t)((fetch.reapi.deadline_ns - start_ns) / NS_PER_MS);
    if (r >= 0)
        r = find(&fetch);
    if (!is_failure(r))
        remote_note_time_left(remote, fetch.first_left_ns);
    if (remote_end(remote, r, &fetch.err) && lookup->rejection->kind == CAUSE_FIRST_SEEN)
        lookup->rejection->kind = CAUSE_REMOTE_AWAY;
    /* That is no fault of the shared store's. */
    if (fetch.too_large) {
        cause_set(lookup->rejection, CAUSE_OTHER_MACHINE, "%s", fetch.too_large);
        r = -ENOENT;
    }
    fetch.tally.remote_skipped_count = r == -EHOSTDOWN;
    fetch.tally.remote_error_count = is_failure(r) && r != -EHOSTDOWN;
    fetch.tally.remote_miss_count = !fetch.is_taken && !is_failure(r);
    counters_add(local_store_counters(store), &fetch.tally);
    return fetch.is_taken;
}
