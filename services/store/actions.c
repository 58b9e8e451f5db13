#include "services/store/actions.h"

#include "services/store/trees.h"

/* Looks for blobs some hundreds at a time. Gives -EBADFD for the first that is missing. */
struct roll_call {
    const struct instance *instance;
    size_t count;
    struct sought_blob blobs[256];
};

static int report_missing(const struct blob_id *id, struct error *err) {
    return error_set(err, -EBADFD, "the blob %s is not in the store", blob_name_of(id).text);
}

static int call_roll(struct roll_call *roll, struct error *err) {
    int r = cas_find(roll->instance, roll->blobs, roll->count, err);
    for (size_t i = 0; i < roll->count && r >= 0; i++)
        if (!roll->blobs[i].is_there)
            r = report_missing(&roll->blobs[i].id, err);
    roll->count = 0;
    return r;
}

static int add_id(struct roll_call *roll, const struct blob_id *id, struct error *err) {
    roll->blobs[roll->count++].id = *id;
    return roll->count == ARRAY_SIZE(roll->blobs) ? call_roll(roll, err) : 0;
}

static int add_digest(struct roll_call *roll, const RE(Digest) *digest, struct error *err) {
    struct blob_id id;
    return blob_id_parse(digest, &id, err) ?: add_id(roll, &id, err);
}

static int add_files(void *roll, const struct blob_id *id, const RE(Directory) *directory,
                     struct error *err) {
    int r = directory ? 0 : report_missing(id, err);
    for (size_t i = 0; directory && i < directory->n_files && r >= 0; i++)
        r = add_digest(roll, directory->files[i]->digest, err);
    return r;
}

/* Reading it from a tier has not shown that it is in the bucket. */
static int add_files_and_self(void *roll, const struct blob_id *id, const RE(Directory) *directory,
                              struct error *err) {
    return add_files(roll, id, directory, err) ?: add_id(roll, id, err);
}

static int add_directory(struct roll_call *roll, const RE(OutputDirectory) *output,
                         struct error *err) {
    struct blob_id id;
    int r = 0;
    if (output->tree_digest || !output->root_directory_digest)
        r = blob_id_parse(output->tree_digest, &id, err) ?: add_id(roll, &id, err)
                ?: tree_walk_message(roll->instance, &id, add_files, roll, err);
    if (r >= 0 && output->root_directory_digest)
        r = blob_id_parse(output->root_directory_digest, &id, err)
                ?: tree_walk_blobs(roll->instance, &id, add_files_and_self, roll, err);
    return r;
}

static int check_result(struct roll_call *roll, const RE(ActionResult) *result, struct error *err) {
    int r = result->stdout_digest ? add_digest(roll, result->stdout_digest, err) : 0;
    if (r >= 0 && result->stderr_digest)
        r = add_digest(roll, result->stderr_digest, err);
    for (size_t i = 0; i < result->n_output_files && r >= 0; i++)
        r = add_digest(roll, result->output_files[i]->digest, err);
    for (size_t i = 0; i < result->n_output_directories && r >= 0; i++)
        r = add_directory(roll, result->output_directories[i], err);
    return r < 0 ? r : call_roll(roll, err);
}

int action_get(const struct instance *instance, const struct blob_id *action, struct claim *claim,
               RE(ActionResult) **ret, struct error *err) {
    struct store *store = instance->store;
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    AUTO(rpc_message) RE(ActionResult) *result = NULL;
    int r = store->actions->open(store->actions, instance_key(instance, ACTIONS_AREA, action).text,
                                 &reader, err);
    if (r == 0)
        r = store_read_message(reader, 0, reader->size, RE_DESCRIPTOR(action_result), claim,
                               (ProtobufCMessage **)&result, err);
    if (r == 0)
        r = check_result(&(struct roll_call){.instance = instance}, result, err);
    if (r >= 0) {
        counter_add(&store->counters.action_hit_count, 1);
        *ret = MOVE(result);
        return 0;
    }
    if (r != -ENOENT && r != -EBADMSG && r != -EBADFD)
        return r;
    counter_add(&store->counters.action_miss_count, 1);
    counter_add(&store->counters.action_incomplete_count, r == -EBADFD);
    if (r == -EBADFD)
        return error_wrap(err, -ENOENT, "the result is no longer whole");
    return error_set(err, -ENOENT, "the action %s has no result here", blob_name_of(action).text);
}

static int add_command(struct roll_call *roll, const struct blob_id *action, struct error *err) {
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    AUTO(claim) struct claim claim = {.quota = roll->instance->quota};
    AUTO(rpc_message) RE(Action) *message = NULL;
    int r = cas_open(roll->instance, action, &reader, err);
    if (r == 0)
        r = store_read_message(reader, 0, action->size, RE_DESCRIPTOR(action), &claim,
                               (ProtobufCMessage **)&message, err);
    if (r == -ENOENT || r == -EBADMSG)
        return error_wrap(err, -EBADFD, "upload the action before its result");
    return !message ? r : add_digest(roll, message->command_digest, err);
}

int action_put(const struct instance *instance, const struct blob_id *action,
               const RE(ActionResult) *result, struct error *err) {
    if (!result)
        return error_set(err, -EINVAL, "the request has no result");
    struct roll_call roll = {.instance = instance};
    int r = add_command(&roll, action, err) ?: check_result(&roll, result, err);
    if (r < 0)
        return r;
    AUTO(buffer) struct buffer bytes = {0};
    rpc_message_pack(&result->base, &bytes);
    struct store *store = instance->store;
    r = bytes.failed
            ? -ENOMEM
            : blobstore_put(store->actions, instance_key(instance, ACTIONS_AREA, action).text,
                            buffer_span(&bytes), err);
    counter_add(&store->counters.action_write_count, r == 0);
    return r;
}
