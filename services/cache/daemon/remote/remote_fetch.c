#include "services/cache/daemon/remote/remote_fetch.h"

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/remote/remote_entry.h"
#include "services/cache/daemon/store/artifact_store.h"
#include "services/cache/daemon/store/store_files.h"

/* After this much of a search, the launcher is close to giving up on the daemon. */
#define MAX_FETCH_NS (25 * NS_PER_SECOND)

enum {
    MAX_ENTRY_BYTES = 32 << 20,
};

struct fetch {
    struct reapi reapi;
    const struct adopter *adopter;
    struct maintenance *maintenance;
    struct tally *tally;
    int64_t patience_ns; /* what is left of the timeout; time spent on local files does not count */
    int64_t end_ns;
    int64_t first_patience_ns; /* after the first answer */
    int result;                /* of the latest download of artifacts */
    const char *objection;     /* to their size */
    struct error err;
};

static void start_waiting(struct fetch *fetch, int64_t more_ns) {
    int64_t deadline_ns = clock_monotonic_ns() + fetch->patience_ns + more_ns;
    fetch->reapi.deadline_ns = deadline_ns < fetch->end_ns ? deadline_ns : fetch->end_ns;
}

static void stop_waiting(struct fetch *fetch) {
    int64_t left_ns = fetch->reapi.deadline_ns - clock_monotonic_ns();
    fetch->patience_ns = left_ns < fetch->patience_ns ? left_ns : fetch->patience_ns;
}

/* --- Artifacts. */

struct arrival {
    struct artifact artifact;
    struct staged_file file;
};

struct shipment {
    size_t count;
    struct arrival *arrivals;
    struct reapi_blob *blobs;
};

static void shipment_cleanup(struct shipment *shipment) {
    for (size_t i = 0; i < shipment->count; i++)
        staged_file_cleanup(&shipment->arrivals[i].file);
    free(shipment->arrivals);
    free(shipment->blobs);
}

/* The local disk's errors must not pass for the remote's. */
static int write_piece(void *arrival, struct span piece) {
    return fd_write_all(((struct arrival *)arrival)->file.fd, piece) < 0 ? -ENOSPC : 0;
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

static int prepare_shipment(struct fetch *fetch, const struct result *result,
                            struct shipment *shipment) {
    struct artifact artifacts[MAX_ARTIFACTS];
    size_t count = result_list_artifacts(result, artifacts);
    fetch->objection = maintenance_why_too_large(fetch->maintenance, total_size(artifacts, count));
    if (fetch->objection)
        return -EFBIG;
    shipment->arrivals = calloc(count + 1, sizeof(*shipment->arrivals));
    shipment->blobs = calloc(count + 1, sizeof(*shipment->blobs));
    if (!shipment->arrivals || !shipment->blobs)
        return -ENOMEM;
    shipment->count = count;
    int dir_fd = fetch->adopter->dir_fd;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        struct arrival *arrival = &shipment->arrivals[i];
        arrival->artifact = artifacts[i];
        shipment->blobs[i] =
            (struct reapi_blob){{artifacts[i].digest, artifacts[i].size}, .context = arrival};
        if (artifact_store_reuse(dir_fd, &artifacts[i]))
            continue;
        shipment->blobs[i].sink = write_piece;
        if (artifacts[i].size > INT64_MAX / MAX_ARTIFACTS ||
            !maintenance_has_room(fetch->maintenance, bytes += artifacts[i].size) ||
            store_files_stage(dir_fd, &arrival->file) < 0)
            return -ENOSPC;
    }
    return 0;
}

static int keep_arrival(struct fetch *fetch, struct arrival *arrival) {
    const struct artifact *artifact = &arrival->artifact;
    if (!artifact_is_in(artifact, arrival->file.fd))
        return error_set(&fetch->err, -EBADMSG, "an entry has the wrong checksum for its output");
    metadata_cache_add_product(fetch->adopter->validator->metadata, arrival->file.fd, artifact);
    fetch->tally->remote_download_bytes += artifact->size;
    *fetch->adopter->growth_bytes += artifact->size;
    struct stored_path path = stored_path_of(ARTIFACTS_DIR, &artifact->digest);
    return staged_file_commit_deep(&arrival->file, path.text) < 0 ? -ENOSPC : 0;
}

static int download_artifacts(struct fetch *fetch, const struct result *result) {
    AUTO(shipment) struct shipment shipment = {0};
    int r = prepare_shipment(fetch, result, &shipment);
    if (r < 0)
        return r;
    /* This tells the store that they are all in use, also those that are here already. */
    start_waiting(fetch, 0);
    r = reapi_find_missing(&fetch->reapi, shipment.blobs, shipment.count, &fetch->err);
    stop_waiting(fetch);
    for (size_t i = 0; i < shipment.count && r >= 0; i++)
        r = shipment.blobs[i].sink && shipment.blobs[i].is_missing ? -ENOENT : 0;
    /* Bytes that keep coming are worth as long as the compile would take. */
    start_waiting(fetch,
                  (int64_t)(result->compile_ns < MAX_FETCH_NS ? result->compile_ns : MAX_FETCH_NS));
    if (r >= 0)
        r = reapi_download(&fetch->reapi, shipment.blobs, shipment.count, &fetch->err);
    stop_waiting(fetch);
    for (size_t i = 0; i < shipment.count && r >= 0; i++)
        r = shipment.blobs[i].sink ? keep_arrival(fetch, &shipment.arrivals[i]) : 0;
    return r;
}

static bool supply(void *context, const struct result *result) {
    struct fetch *fetch = context;
    return (fetch->result = download_artifacts(fetch, result)) >= 0;
}

/* --- Entries. */

/* Leaves out those that would take too much memory. */
static int try_entries(struct fetch *fetch, const struct digest *key, RE(OutputFile) *const *files,
                       size_t count, struct entry **ret) {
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
    for (size_t i = 0; i < count && r >= 0 && !*ret; i++) {
        AUTO(entry) struct entry *foreign = remote_entry_decode(key, buffer_span(&contents[i]));
        if (foreign)
            *ret = adoption_try(fetch->adopter, foreign, supply, fetch);
        r = fetch->result == -ENOENT ? 0 : fetch->result;
    }
    for (size_t i = 0; i < count; i++)
        buffer_cleanup(&contents[i]);
    return r;
}

static int find(struct fetch *fetch, const struct digest *key, struct entry **ret) {
    AUTO(rpc_message) RE(ActionResult) *manifest = NULL;
    int r = remote_manifest_get(&fetch->reapi, key, &manifest, &fetch->err);
    stop_waiting(fetch);
    fetch->first_patience_ns = fetch->patience_ns;
    if (r < 0 || manifest->n_output_files == 0)
        return r;
    size_t count = manifest->n_output_files < MAX_ENTRIES ? manifest->n_output_files : MAX_ENTRIES;
    /* Most often it is the latest. Then all the others, unless one of them is gone. */
    r = try_entries(fetch, key, manifest->output_files, 1, ret);
    if ((r >= 0 || r == -ENOENT) && !*ret)
        r = try_entries(fetch, key, manifest->output_files + 1, count - 1, ret);
    bool is_one_gone = r == -ENOENT;
    for (size_t i = 1; is_one_gone && i < count && (r >= 0 || r == -ENOENT) && !*ret; i++)
        r = try_entries(fetch, key, manifest->output_files + i, 1, ret);
    return r;
}

struct entry *remote_fetch(struct remote *remote, const struct adopter *adopter,
                           struct maintenance *maintenance, struct tally *tally) {
    struct digest key = remote_key_of(adopter->validator, adopter->search);
    int64_t start_ns = clock_monotonic_ns();
    struct fetch fetch = {
        .adopter = adopter, maintenance, tally, INT64_MAX, start_ns + MAX_FETCH_NS};
    struct entry *entry = NULL;
    int r = remote_begin(remote, &fetch.reapi, &fetch.err);
    fetch.reapi.client.stall_timeout_ms =
        (uint32_t)((fetch.reapi.deadline_ns - start_ns) / NS_PER_MS);
    if (r >= 0)
        r = find(&fetch, &key, &entry);
    if (r >= 0 || r == -ENOENT)
        remote_note_pace(remote, fetch.first_patience_ns);
    if (remote_end(remote, r, &fetch.err) && adopter->cause->kind == CAUSE_FIRST_SEEN)
        adopter->cause->kind = CAUSE_REMOTE_AWAY;
    /* That is no fault of the store's. */
    if (fetch.objection) {
        cause_set(adopter->cause, CAUSE_OTHER_MACHINE, "%s", fetch.objection);
        r = -ENOENT;
    }
    tally->remote_skipped_count = r == -EHOSTDOWN;
    tally->remote_error_count = r < 0 && r != -EHOSTDOWN && r != -ENOENT;
    tally->remote_miss_count = !entry && (r >= 0 || r == -ENOENT);
    return entry;
}
