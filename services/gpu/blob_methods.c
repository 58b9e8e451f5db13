/* Resident blobs. */
#include "services/gpu/core/streams.h"
#include "services/gpu/service.h"

enum {
    PUT_DATA_FIELD = 3,
};

static int describe(struct rpc_call *call, const struct blob_info *info, GPU(Blob) **ret) {
    struct row {
        GPU(Blob) message;
        struct digest_hex hex;
    } *row = rpc_call_allocate(call, 1, sizeof(*row));
    if (!row)
        return -ENOMEM;
    *row = (struct row){GPU_INIT(BLOB), digest_to_hex(&info->digest)};
    row->message.digest = row->hex.text;
    row->message.size_bytes = info->size;
    row->message.is_pinned = info->is_pinned;
    row->message.is_in_use = info->is_in_use;
    row->message.hit_count = info->hit_count;
    row->message.idle_ns = (uint64_t)(clock_monotonic_ns() - info->used_ns);
    *ret = &row->message;
    return 0;
}

struct sender {
    struct rpc_call *call;
    const struct rpc_bulk *data;
};

static int pour_requests(void *context, const struct digest_name *key, span_sink *sink,
                         void *sink_context, struct error *err) {
    const struct sender *sender = context;
    const GPU(PutBlobRequest) *request;
    int r = claim_stream(sender->call, key->size, err);
    while (r >= 0 && (r = rpc_bulk_pour(sender->data, sink, sink_context)) >= 0 &&
           (r = kiln_gpu_v1_gpu_service_put_blob_receive(sender->call, &request, err)) > 0)
        continue;
    return r;
}

RECEIVING(handle_put_blob, PutBlob) {
    struct sender sender = {call, rpc_call_set_bulk(call, PUT_DATA_FIELD)};
    const GPU(PutBlobRequest) *request;
    int r = kiln_gpu_v1_gpu_service_put_blob_receive(call, &request, err);
    if (r <= 0)
        return r < 0 ? r : error_set(err, -EINVAL, "the stream has no request");
    struct digest_name key;
    AUTO(kiln_gpu) struct kiln_gpu *gpu = NULL;
    r = digest_name_parse(request->digest, &key, err) ?: arbiter_gpu(arbiter_of(call), &gpu, err);
    if (r == 0 && !key.has_size)
        return error_set(err, -EINVAL, "the digest of an upload is HASH/SIZE");
    AUTO(blob_use) struct blob_use use = {0};
    r = r
            ?: blobs_use(&arbiter_of(call)->blobs, gpu, &key,
                         &(struct blob_source){pour_requests, &sender}, request->pins, &use, err);
    response->was_resident = use.was_resident;
    return r ?: describe(call, &use.info, &response->blob);
}

UNARY(handle_load_blob, LoadBlob) {
    struct arbiter *arbiter = arbiter_of(call);
    AUTO(kiln_gpu) struct kiln_gpu *gpu = NULL;
    AUTO(blob_use) struct blob_use use = {0};
    int r = arbiter_gpu(arbiter, &gpu, err)
                ?: arbiter_use_blob(arbiter, gpu, request->digest, request->pins, &use, err);
    response->was_resident = use.was_resident;
    return r ?: describe(call, &use.info, &response->blob);
}

UNARY(handle_open_blob, OpenBlob) {
    AUTO(scope) struct scope scope = {0};
    AUTO(blob_use) struct blob_use use = {0};
    int r = scope_enter(&scope, call, request->session, err)
                ?: arbiter_use_blob(arbiter_of(call), scope.gpu, request->digest, false, &use, err)
                ?: describe(call, &use.info, &response->blob);
    if (r < 0 || !use.buffer)
        return r;
    return session_add(scope.session, scope.gpu, OBJECT_BUFFER, MOVE(use.buffer), 1,
                       &response->buffer_id, err);
}

static int send_piece(void *context, struct span piece) {
    const struct outlet *outlet = context;
    GPU(GetBlobResponse) response = GPU_INIT(GET_BLOB_RESPONSE);
    response.data = field_of_span(piece);
    return kiln_gpu_v1_gpu_service_get_blob_send(outlet->call, &response, outlet->err);
}

SENDING(handle_get_blob, GetBlob) {
    struct digest_name key;
    AUTO(kiln_gpu) struct kiln_gpu *gpu = NULL;
    AUTO(blob_use) struct blob_use use = {0};
    int r =
        digest_name_parse(request->digest, &key, err) ?: arbiter_gpu(arbiter_of(call), &gpu, err);
    r = r ?: blobs_use(&arbiter_of(call)->blobs, gpu, &key, NULL, false, &use, err);
    return r ?: claim_stream(call, use.info.size, err)
                    ?: outflow_run(kiln_gpu_view_of(use.buffer), STREAM_PATIENCE_NS, send_piece,
                                   &(struct outlet){call, err}, err);
}

UNARY(handle_unpin_blob, UnpinBlob) {
    struct digest_name key;
    return digest_name_parse(request->digest, &key, err)
               ?: blobs_unpin(&arbiter_of(call)->blobs, &key, err);
}

UNARY(handle_delete_blob, DeleteBlob) {
    struct digest_name key;
    return digest_name_parse(request->digest, &key, err)
               ?: blobs_delete(&arbiter_of(call)->blobs, &key, err);
}

UNARY(handle_list_blobs, ListBlobs) {
    AUTO(vector) blob_list list = {0};
    int r = blobs_list(&arbiter_of(call)->blobs, &list);
    response->blobs = rpc_call_allocate(call, list.count + 1, sizeof(void *));
    if (!response->blobs)
        return -ENOMEM;
    for (size_t i = 0; i < list.count && r == 0; i++)
        r = describe(call, &list.items[i], &response->blobs[response->n_blobs++]);
    return r;
}
