#include "services/gpu/service.h"

#include "services/gpu/core/streams.h"

int scope_enter(struct scope *scope, struct rpc_call *call, const char *session,
                struct error *err) {
    struct arbiter *arbiter = arbiter_of(call);
    return arbiter_gpu(arbiter, &scope->gpu, err)
               ?: sessions_find(&arbiter->sessions, session, &scope->session, err);
}

int scope_view(struct scope *scope, const GPU(View) *message, struct kiln_gpu_view *ret,
               struct error *err) {
    if (!message)
        return error_set(err, -EINVAL, "a view is missing");
    struct kiln_gpu_buffer *buffer;
    int r = vector_reserve(&scope->buffers, 1)
                ? session_get(scope->session, OBJECT_BUFFER, message->buffer_id, &buffer, err)
                : -ENOMEM;
    if (r != 0)
        return r;
    scope->buffers.items[scope->buffers.count++] = buffer;
    struct kiln_gpu_view whole = kiln_gpu_view_of(buffer);
    uint64_t offset = message->offset_bytes;
    uint64_t rest = offset < whole.size ? whole.size - offset : 0;
    return gpu_result(kiln_gpu_view_slice(whole, offset, message->size_bytes ?: rest, ret), err);
}

void scope_cleanup(struct scope *scope) {
    VECTOR_EACH (buffer, &scope->buffers)
        kiln_gpu_buffer_release(*buffer);
    vector_cleanup(&scope->buffers);
    session_free(scope->session);
    kiln_gpu_release(scope->gpu);
}

int claim_stream(struct rpc_call *call, uint64_t size, struct error *err) {
    if (claim_add(rpc_call_claim(call), stream_batch_bytes(size)) < 0)
        return error_set(err, -ENOBUFS, "too many transfers are under way for --max-buffer-size");
    return 0;
}

struct rpc_service gpu_service_bind(struct gpu_service *service) {
    static const struct kiln_gpu_v1_gpu_service_handlers handlers = {
        .get_info = handle_get_info,
        .get_stats = handle_get_stats,
        .export_trace = handle_export_trace,
        .open_session = handle_open_session,
        .create_buffer = handle_create_buffer,
        .free_buffer = handle_free_buffer,
        .upload = handle_upload,
        .download = handle_download,
        .create_shader = handle_create_shader,
        .prepare_graph = handle_prepare_graph,
        .submit = handle_submit,
        .wait = handle_wait,
        .cancel = handle_cancel,
        .release = handle_release,
        .put_blob = handle_put_blob,
        .load_blob = handle_load_blob,
        .get_blob = handle_get_blob,
        .open_blob = handle_open_blob,
        .unpin_blob = handle_unpin_blob,
        .delete_blob = handle_delete_blob,
        .list_blobs = handle_list_blobs,
        .reserve = handle_reserve,
    };
    return kiln_gpu_v1_gpu_service_bind(&handlers, service);
}
