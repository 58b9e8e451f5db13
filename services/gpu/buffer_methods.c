/* A session's buffers, and their bytes. */
#include "services/gpu/core/streams.h"
#include "services/gpu/service.h"

enum {
    UPLOAD_DATA_FIELD = 4,
};

UNARY(handle_create_buffer, CreateBuffer) {
    AUTO(scope) struct scope scope = {0};
    int r = scope_enter(&scope, call, request->session, err);
    if (r < 0)
        return r;
    if ((unsigned)request->memory > GPU_ENUM(MEMORY, SHARED))
        return error_set(err, -EINVAL, "there is no Memory with the number %d", request->memory);
    struct kiln_gpu_buffer_options options = {
        .memory = request->memory == GPU_ENUM(MEMORY, HOST)     ? KILN_GPU_MEMORY_HOST
                  : request->memory == GPU_ENUM(MEMORY, SHARED) ? KILN_GPU_MEMORY_SHARED
                                                                : KILN_GPU_MEMORY_DEVICE,
        .sharing = (enum kiln_gpu_sharing)request->sharing,
        .quota = scope.session->quota,
    };
    struct kiln_gpu_buffer *buffer = NULL;
    return blobs_allocate(&arbiter_of(call)->blobs, scope.gpu, request->size_bytes, &options,
                          &buffer, err)
               ?: session_add(scope.session, scope.gpu, OBJECT_BUFFER, buffer, 1,
                              &response->buffer_id, err);
}

UNARY(handle_free_buffer, FreeBuffer) {
    AUTO(scope) struct scope scope = {0};
    return scope_enter(&scope, call, request->session, err)
               ?: session_free_buffer(scope.session, request->buffer_id, err);
}

RECEIVING(handle_upload, Upload) {
    const struct rpc_bulk *data = rpc_call_set_bulk(call, UPLOAD_DATA_FIELD);
    const GPU(UploadRequest) *request;
    int r = kiln_gpu_v1_gpu_service_upload_receive(call, &request, err);
    if (r <= 0)
        return r < 0 ? r : error_set(err, -EINVAL, "the stream has no request");
    AUTO(scope) struct scope scope = {0};
    AUTO(inflow)
    struct inflow inflow = {.timeout_ns = request->refuses_to_wait ? 0 : STREAM_PATIENCE_NS,
                            .err = err};
    r = scope_enter(&scope, call, request->session, err)
            ?: scope_view(&scope, request->target, &inflow.view, err)
            ?: claim_stream(call, inflow.view.size, err);
    while (r >= 0 && (r = rpc_bulk_pour(data, inflow_add, &inflow)) >= 0 &&
           (r = kiln_gpu_v1_gpu_service_upload_receive(call, &request, err)) > 0)
        continue;
    response->size_bytes = inflow.size;
    return r ?: inflow_flush(&inflow);
}

static int send_piece(void *context, struct span piece) {
    const struct outlet *outlet = context;
    GPU(DownloadResponse) response = GPU_INIT(DOWNLOAD_RESPONSE);
    response.data = field_of_span(piece);
    return kiln_gpu_v1_gpu_service_download_send(outlet->call, &response, outlet->err);
}

SENDING(handle_download, Download) {
    AUTO(scope) struct scope scope = {0};
    struct kiln_gpu_view view = {0};
    int r = scope_enter(&scope, call, request->session, err)
                ?: scope_view(&scope, request->source, &view, err)
                ?: claim_stream(call, view.size, err);
    return r
               ?: outflow_run(view, request->refuses_to_wait ? 0 : STREAM_PATIENCE_NS, send_piece,
                              &(struct outlet){call, err}, err);
}
