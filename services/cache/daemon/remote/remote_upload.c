#include "services/cache/daemon/remote/remote_upload.h"

#include "libs/base/sha256.h"
#include "services/cache/daemon/remote/outgoing_entry.h"
#include "services/cache/daemon/remote/remote_entry.h"

/* The entry's own blob comes first. */
struct upload_batch {
    size_t count;
    struct reapi_blob blobs[1 + MAX_ARTIFACTS];
    struct artifact artifacts[MAX_ARTIFACTS];
};

static void upload_batch_cleanup(struct upload_batch *batch) {
    for (size_t i = 0; i < batch->count; i++)
        fd_cleanup(&batch->blobs[i].fd);
}

static void fill_batch(const struct result *result, struct span encoded,
                       struct upload_batch *batch) {
    size_t count = result_list_artifacts(result, batch->artifacts);
    batch->blobs[batch->count++] =
        (struct reapi_blob){blob_id_of(encoded), .bytes = encoded, .fd = -1};
    for (const struct artifact *at = batch->artifacts; at < batch->artifacts + count; at++)
        batch->blobs[batch->count++] = (struct reapi_blob){{at->digest, at->size}, .fd = -1};
}

static bool has_digest_and_checksum(const struct artifact *artifact, int fd) {
    struct digest digest;
    return sha256_of_file(fd, &digest) == (int64_t)artifact->size &&
           digest_equal(&digest, &artifact->digest) && artifact_is_in(artifact, fd);
}

/* A stored file may be damaged, and not every server verifies what it is sent. */
static int open_missing(struct local_store *store, struct upload_batch *batch) {
    for (size_t i = 1; i < batch->count; i++) {
        struct reapi_blob *blob = &batch->blobs[i];
        if (!blob->is_missing)
            continue;
        const struct artifact *artifact = &batch->artifacts[i - 1];
        blob->fd = local_store_open_artifact(store, artifact);
        if (blob->fd < 0 || !has_digest_and_checksum(artifact, blob->fd))
            return -ESTALE;
    }
    return 0;
}

static int send_batch(struct reapi *reapi, struct local_store *store, struct upload_batch *batch,
                      struct tally *tally, struct error *err) {
    int r = reapi_find_missing(reapi, batch->blobs, batch->count, err);
    if (r < 0)
        return r;
    r = open_missing(store, batch);
    if (r < 0)
        return r;
    r = reapi_upload(reapi, batch->blobs, batch->count, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < batch->count; i++)
        tally->remote_upload_bytes += batch->blobs[i].is_missing ? batch->blobs[i].id.size : 0;
    return 0;
}

int remote_upload(struct reapi *reapi, struct local_store *store, const struct validator *validator,
                  const struct upload *upload, struct tally *tally, struct error *err) {
    if (!reapi->abilities.takes_actions)
        return -EACCES;
    AUTO(buffer) struct buffer encoded = {0};
    AUTO(entry) struct entry *entry = NULL;
    int r = remote_entry_prepare(store, validator, &upload->use, &entry, &encoded);
    if (r < 0)
        return r;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(entry->result);
    result_decode(&in, outputs, &result);
    AUTO(upload_batch) struct upload_batch batch = {0};
    fill_batch(&result, buffer_span(&encoded), &batch);
    r = send_batch(reapi, store, &batch, tally, err);
    if (r < 0)
        return r;
    return remote_manifest_add(reapi, &upload->use.shared.key, &entry->identity,
                               buffer_span(&encoded), err);
}
