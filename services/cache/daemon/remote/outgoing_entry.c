#include "services/cache/daemon/remote/outgoing_entry.h"

#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/daemon/checkouts/remap_advice.h"
#include "services/cache/daemon/remote/remote_entry.h"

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

static struct entry *take_entry(struct entry_list *list, const struct digest *identity) {
    for (size_t i = 0; i < list->count; i++)
        if (digest_equal(&list->entries[i]->identity, identity))
            return MOVE(list->entries[i]);
    return NULL;
}

static int prepare(struct local_store *store, const struct validator *validator,
                   const struct entry_use *use, bool confirms, struct entry **ret,
                   struct buffer *encoded) {
    AUTO(entry_list) struct entry_list *list = NULL;
    if (local_store_load_entries(store, &use->key, &list) < 0)
        return -ESTALE;
    AUTO(entry) struct entry *entry = take_entry(list, &use->identity);
    if (!entry)
        return -ESTALE;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(entry->result);
    result_decode(&in, outputs, &result);
    if (in.failed || (confirms && confirm_inputs(validator, &entry->inputs) < 0))
        return -ESTALE;
    mark_roots_in_outputs(store, &result, &entry->inputs);
    int r = remote_entry_encode(validator, &use->shared.key, entry, encoded);
    if (r < 0)
        return r;
    *ret = MOVE(entry);
    return 0;
}

int remote_entry_prepare(struct local_store *store, const struct validator *validator,
                         const struct entry_use *use, struct entry **ret, struct buffer *encoded) {
    return prepare(store, validator, use, true, ret, encoded);
}

int remote_entry_recall(struct local_store *store, const struct validator *validator,
                        const struct entry_use *use, struct buffer *encoded) {
    AUTO(entry) struct entry *entry = NULL;
    return prepare(store, validator, use, false, &entry, encoded);
}
