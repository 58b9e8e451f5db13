#include "libs/base/arena.h"
#include "libs/base/clock.h"
#include "libs/reapi/calls.h"

enum {
    /* Below the 4 MiB that gRPC servers take by default. */
    MAX_BATCH_BYTES = 3 << 20,
};

struct rpc_client *reapi_next(struct reapi *reapi) {
    int64_t left_ms = (reapi->deadline_ns - clock_monotonic_ns()) / NS_PER_MS;
    reapi->client.timeout_ms = !reapi->deadline_ns ? RPC_NO_TIMEOUT
                               : left_ms > 0       ? (uint32_t)left_ms
                                                   : 1;
    return &reapi->client;
}

int reapi_in_batches(struct reapi *reapi, struct reapi_blob **chosen, size_t count,
                     batch_mover *move, struct error *err) {
    int r = 0;
    for (size_t start = 0, end = 0; start < count && r >= 0; start = end) {
        for (uint64_t bytes = 0; end < count; end++)
            if ((bytes += chosen[end]->id.size + BATCH_OVERHEAD_BYTES) >
                reapi->abilities.max_batch_bytes)
                break;
        r = move(reapi, chosen + start, end - start, err);
    }
    return r;
}

void reapi_name_resource(const struct reapi *reapi, const char *middle, const struct blob_id *id,
                         struct buffer *out) {
    buffer_printf(out, "%s%s%s%s/%s", reapi->instance, *reapi->instance ? "/" : "", middle,
                  reapi->abilities.has_zstd ? "compressed-blobs/zstd" : "blobs",
                  blob_name_of(id).text);
}

int reapi_result_of(const RE(Status) *status, struct error *err) {
    int r = status ? rpc_result_of(status->code) : 0;
    return r < 0 ? error_set(err, r, "%s", status->message) : 0;
}

int reapi_ask_abilities(struct reapi *reapi, struct error *err) {
    if (reapi->backend)
        return reapi->backend->ask_abilities(reapi, err);
    RE(GetCapabilitiesRequest) request = RE_INIT(GetCapabilitiesRequest, GET_CAPABILITIES_REQUEST);
    request.instance_name = (char *)reapi->instance;
    AUTO(rpc_message) RE(ServerCapabilities) *response = NULL;
    int r = REAPI_CALL(capabilities_get_capabilities, reapi, &request, &response, err);
    if (r < 0)
        return r;
    const RE(CacheCapabilities) *cache = response->cache_capabilities;
    size_t found = 0;
    while (cache && found < cache->n_digest_functions &&
           cache->digest_functions[found] != RE_SHA256)
        found++;
    if (!cache || found == cache->n_digest_functions)
        return error_set(err, -ENOSYS, "the server offers no cache with SHA-256");
    int64_t batch_bytes = cache->max_batch_total_size_bytes;
    reapi->abilities = (struct reapi_abilities){
        .takes_actions = cache->action_cache_update_capabilities &&
                         cache->action_cache_update_capabilities->update_enabled,
        .has_zstd =
            compressors_have_zstd(cache->supported_compressors, cache->n_supported_compressors),
        .takes_zstd_in_batches = compressors_have_zstd(cache->supported_batch_update_compressors,
                                                       cache->n_supported_batch_update_compressors),
        .max_batch_bytes = batch_bytes > 0 && batch_bytes < MAX_BATCH_BYTES ? (uint64_t)batch_bytes
                                                                            : MAX_BATCH_BYTES,
    };
    return 0;
}

/* An action with no inputs, and its command. */
struct action {
    struct buffer command;
    struct buffer action;
    struct blob_id id;
    struct wire_digest digest;
};

static void action_cleanup(struct action *action) {
    buffer_cleanup(&action->command);
    buffer_cleanup(&action->action);
}

static int action_encode(const char *const *words, struct action *ret) {
    RE(Command) command = RE_INIT(Command, COMMAND);
    command.arguments = (char **)words;
    while (words[command.n_arguments])
        command.n_arguments++;
    rpc_message_pack(&command.base, &ret->command);

    struct blob_id ids[] = {blob_id_of(buffer_span(&ret->command)), blob_id_of((struct span){0})};
    struct wire_digest digests[2];
    RE(Action) action = RE_INIT(Action, ACTION);
    action.command_digest = wire_digest_init(&digests[0], &ids[0]);
    action.input_root_digest = wire_digest_init(&digests[1], &ids[1]);
    rpc_message_pack(&action.base, &ret->action);
    ret->id = blob_id_of(buffer_span(&ret->action));
    wire_digest_init(&ret->digest, &ret->id);
    return ret->command.failed || ret->action.failed ? -ENOMEM : 0;
}

int reapi_get_result(struct reapi *reapi, const char *const *words, RE(ActionResult) **ret,
                     struct error *err) {
    AUTO(action) struct action action = {0};
    int r = action_encode(words, &action);
    if (r < 0)
        return r;
    if (reapi->backend)
        return reapi->backend->get_result(reapi, &action.id, ret, err);
    RE(GetActionResultRequest) request = RE_INIT(GetActionResultRequest, GET_ACTION_RESULT_REQUEST);
    request.instance_name = (char *)reapi->instance;
    request.action_digest = &action.digest.message;
    return REAPI_CALL(action_cache_get_action_result, reapi, &request, ret, err);
}

int reapi_probe(struct reapi *reapi, struct error *err) {
    AUTO(rpc_message) RE(ActionResult) *result = NULL;
    int r = reapi_get_result(reapi, (const char *[]){"kiln-probe", NULL}, &result, err);
    return r == -ENOENT ? 0 : r;
}

int reapi_put_result(struct reapi *reapi, const char *const *words, RE(ActionResult) *result,
                     struct error *err) {
    AUTO(action) struct action action = {0};
    int r = action_encode(words, &action);
    struct span parts[] = {buffer_span(&action.command), buffer_span(&action.action)};
    struct reapi_blob blobs[] = {{blob_id_of(parts[0]), true, .bytes = parts[0]},
                                 {blob_id_of(parts[1]), true, .bytes = parts[1]}};
    if (r < 0 || (r = reapi_upload(reapi, blobs, ARRAY_SIZE(blobs), err)) < 0)
        return r;
    if (reapi->backend)
        return reapi->backend->put_result(reapi, &action.id, result, err);
    RE(UpdateActionResultRequest) request =
        RE_INIT(UpdateActionResultRequest, UPDATE_ACTION_RESULT_REQUEST);
    request.instance_name = (char *)reapi->instance;
    request.action_digest = &action.digest.message;
    request.action_result = result;
    AUTO(rpc_message) RE(ActionResult) *response = NULL;
    return REAPI_CALL(action_cache_update_action_result, reapi, &request, &response, err);
}

int reapi_find_missing(struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                       struct error *err) {
    if (reapi->backend)
        return reapi->backend->find_missing(reapi, blobs, count, err);
    AUTO(arena) struct arena arena = {0};
    RE(FindMissingBlobsRequest) request =
        RE_INIT(FindMissingBlobsRequest, FIND_MISSING_BLOBS_REQUEST);
    request.instance_name = (char *)reapi->instance;
    request.blob_digests = arena_new_array(&arena, count, sizeof(void *));
    struct wire_digest *digests = arena_new_array(&arena, count, sizeof(*digests));
    if (!request.blob_digests || !digests)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        blobs[i].is_missing = false;
        if (!blob_id_is_empty(&blobs[i].id))
            request.blob_digests[request.n_blob_digests++] =
                wire_digest_init(&digests[i], &blobs[i].id);
    }
    AUTO(rpc_message) RE(FindMissingBlobsResponse) *response = NULL;
    int r =
        REAPI_CALL(content_addressable_storage_find_missing_blobs, reapi, &request, &response, err);
    for (size_t i = 0; r >= 0 && i < response->n_missing_blob_digests; i++) {
        struct blob_id missing;
        if (blob_id_parse(response->missing_blob_digests[i], &missing, err) < 0)
            return -EBADMSG;
        for (size_t j = 0; j < count; j++)
            blobs[j].is_missing |= blob_id_equal(&blobs[j].id, &missing);
    }
    return r;
}
