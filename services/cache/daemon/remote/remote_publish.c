#include "services/cache/daemon/remote/remote_publish.h"

#include "libs/base/sha256.h"
#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/daemon/remote/remote_entry.h"
#include "services/cache/daemon/store/artifact_store.h"

/* The entry's own blob comes first. */
struct cargo {
    size_t count;
    struct reapi_blob blobs[1 + MAX_ARTIFACTS];
    struct artifact artifacts[MAX_ARTIFACTS];
};

static void cargo_cleanup(struct cargo *cargo) {
    for (size_t i = 0; i < cargo->count; i++)
        fd_cleanup(&cargo->blobs[i].fd);
}

/* Spares other checkouts the download of outputs that they would then refuse. */
static void mark_bound_roots(int dir_fd, const struct result *result, struct input_set *set) {
    for (struct root *root = set->roots.items; root < set->roots.items + set->roots.count; root++) {
        struct move move = {{1, {*root}}, {1, {*root}}};
        for (const struct output *output = result->outputs;
             output < result->outputs + result->output_count; output++) {
            if ((output->flags & OUTPUT_DEPFILE) || output->artifact.size == 0)
                continue;
            AUTO(fd) int fd = artifact_store_open(dir_fd, &output->artifact);
            if (fd >= 0 && binding_in_output(&move, set, "/", output, fd, &(struct cause){0}))
                root->uses |= ROOT_IN_OUTPUT;
        }
    }
}

static void list_cargo(const struct result *result, struct span encoded, struct cargo *cargo) {
    size_t count = result_list_artifacts(result, cargo->artifacts);
    cargo->blobs[cargo->count++] =
        (struct reapi_blob){blob_id_of(encoded), .bytes = encoded, .fd = -1};
    for (const struct artifact *at = cargo->artifacts; at < cargo->artifacts + count; at++)
        cargo->blobs[cargo->count++] = (struct reapi_blob){{at->digest, at->size}, .fd = -1};
}

static bool has_digest_and_checksum(const struct artifact *artifact, int fd) {
    struct digest digest;
    return sha256_of_file(fd, &digest) == (int64_t)artifact->size &&
           digest_equal(&digest, &artifact->digest) && artifact_is_in(artifact, fd);
}

/* A stored file may be damaged, and not every server verifies what it is sent. */
static int open_missing(int dir_fd, struct cargo *cargo) {
    for (size_t i = 1; i < cargo->count; i++) {
        struct reapi_blob *blob = &cargo->blobs[i];
        if (blob->is_missing &&
            ((blob->fd = artifact_store_open(dir_fd, &cargo->artifacts[i - 1])) < 0 ||
             !has_digest_and_checksum(&cargo->artifacts[i - 1], blob->fd)))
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

static struct entry *find_entry(const struct entry_list *graph, const struct digest *identity) {
    for (size_t i = 0; graph && i < graph->count; i++)
        if (digest_equal(&graph->entries[i]->identity, identity))
            return graph->entries[i];
    return NULL;
}

int publish_entry(struct reapi *reapi, int dir_fd, const struct validator *validator,
                  const struct publication *publication, struct tally *tally, struct error *err) {
    if (!reapi->abilities.takes_actions)
        return -EACCES;
    AUTO(entry_list) struct entry_list *graph = NULL;
    entry_list_load(dir_fd, &publication->local_key, &graph);
    struct entry *entry = find_entry(graph, &publication->identity);
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(entry ? entry->result : (struct span){0});
    result_decode(&in, outputs, &result);
    if (!entry || in.failed || confirm_inputs(validator, &entry->inputs) < 0)
        return -ESTALE;
    mark_bound_roots(dir_fd, &result, &entry->inputs);
    AUTO(buffer) struct buffer encoded = {0};
    int r = remote_entry_encode(validator, &publication->remote_key, entry, &encoded);
    AUTO(cargo) struct cargo cargo = {0};
    list_cargo(&result, buffer_span(&encoded), &cargo);
    if (r < 0 || (r = reapi_find_missing(reapi, cargo.blobs, cargo.count, err)) < 0 ||
        (r = open_missing(dir_fd, &cargo)) < 0 ||
        (r = reapi_upload(reapi, cargo.blobs, cargo.count, err)) < 0)
        return r;
    for (size_t i = 0; i < cargo.count; i++)
        tally->remote_upload_bytes += cargo.blobs[i].is_missing ? cargo.blobs[i].id.size : 0;
    return remote_manifest_add(reapi, &publication->remote_key, &entry->identity,
                               &cargo.blobs[0].id, err);
}
