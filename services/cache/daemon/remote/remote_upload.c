#include "services/cache/daemon/remote/remote_upload.h"

#include "libs/base/sha256.h"
#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/daemon/checkouts/remap_advice.h"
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

/* Saves other checkouts the download of outputs that they would then refuse. */
static void mark_roots_in_outputs(struct local_store *store, const struct result *result,
                                  struct input_set *set) {
    for (struct root *root = set->roots.items; root < set->roots.items + set->roots.count; root++) {
        struct relocation relocation = {{1, {*root}}, {1, {*root}}};
        for (const struct output *output = result->outputs;
             output < result->outputs + result->output_count; output++) {
            if ((output->flags & OUTPUT_DEPFILE) || output->artifact.size == 0)
                continue;
            AUTO(fd) int fd = local_store_open_artifact(store, &output->artifact);
            struct cause unused;
            if (fd < 0 || output_is_rewritten(set, fd) ||
                !path_leaks_in_output(&relocation, set, "/", output, fd, &unused))
                continue;
            root->uses |= ROOT_IN_OUTPUT;
            if (output_leaks_if_mapped(&relocation, set, "/", output, fd, &unused))
                root->uses |= ROOT_BEYOND_REMAP;
        }
    }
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

/* A digest that a stamp has wrongly stood for would mislead every machine, so the files are read
 * again. One that has another stamp by now, such as a configure script's probe, has nothing to say
 * about this entry. */
static int confirm_inputs(const struct validator *validator, const struct input_set *set) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind != INPUT_FILE || (input->flags & INPUT_IS_EDITED))
            continue;
        /* A digest that is still unknown is taken from the bytes as the entry is encoded. */
        struct digest digest = input->digest;
        if ((input->flags & INPUT_LACKS_DIGEST) &&
            !toolchain_digests_find(validator->toolchain, &input->stamp, &digest))
            continue;
        if (metadata_cache_confirm(validator->metadata, input->path, &input->stamp, &digest) ==
            -EBADMSG)
            return -ESTALE;
    }
    return 0;
}

static struct entry *find_entry(const struct entry_list *list, const struct digest *identity) {
    for (size_t i = 0; i < list->count; i++)
        if (digest_equal(&list->entries[i]->identity, identity))
            return list->entries[i];
    return NULL;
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
    AUTO(entry_list) struct entry_list *list = NULL;
    if (local_store_load_entries(store, &upload->local_key, &list) < 0)
        return -ESTALE;
    struct entry *entry = find_entry(list, &upload->identity);
    if (!entry)
        return -ESTALE;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(entry->result);
    result_decode(&in, outputs, &result);
    if (in.failed || confirm_inputs(validator, &entry->inputs) < 0)
        return -ESTALE;
    mark_roots_in_outputs(store, &result, &entry->inputs);
    AUTO(buffer) struct buffer encoded = {0};
    int r = remote_entry_encode(validator, &upload->remote_key, entry, &encoded);
    if (r < 0)
        return r;
    AUTO(upload_batch) struct upload_batch batch = {0};
    fill_batch(&result, buffer_span(&encoded), &batch);
    r = send_batch(reapi, store, &batch, tally, err);
    if (r < 0)
        return r;
    return remote_manifest_add(reapi, &upload->remote_key, &entry->identity, &batch.blobs[0].id,
                               err);
}
