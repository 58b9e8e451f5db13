/* GpuService: its methods, by file. */
#pragma once

#include "kiln/gpu/v1/gpu.rpc.h"
#include "services/gpu/core/arbiter.h"

#define GPU(name) Kiln__Gpu__V1__##name
#define GPU_INIT(NAME) KILN__GPU__V1__##NAME##__INIT
#define GPU_ENUM(TYPE, NAME) KILN__GPU__V1__##TYPE##__##TYPE##_##NAME

/* Over TCP, only a write shows that the other machine has gone. */
#define HEARTBEAT_NS (10 * NS_PER_SECOND)

struct gpu_service {
    struct arbiter arbiter;
    bool allows_spirv;
};
struct rpc_service gpu_service_bind(struct gpu_service *service);

static inline struct arbiter *arbiter_of(const struct rpc_call *call) {
    return &((struct gpu_service *)rpc_call_context(call))->arbiter;
}

/* What a call within a session works with. AUTO(scope) releases one. */
struct scope {
    struct kiln_gpu *gpu;
    struct session *session;
    VECTOR(struct kiln_gpu_buffer *) buffers;
};
int scope_enter(struct scope *scope, struct rpc_call *call, const char *session, struct error *err);
/* The view is good until the scope ends. */
int scope_view(struct scope *scope, const GPU(View) *message, struct kiln_gpu_view *ret,
               struct error *err);
void scope_cleanup(struct scope *scope);

/* Accounts for the memory of a stream of so many bytes. */
int claim_stream(struct rpc_call *call, uint64_t size, struct error *err);

#define UNARY(function, Method)                                              \
    int function(struct rpc_call *call, const GPU(Method##Request) *request, \
                 GPU(Method##Response) *response, struct error *err)
#define SENDING(function, Method) \
    int function(struct rpc_call *call, const GPU(Method##Request) *request, struct error *err)
#define RECEIVING(function, Method) \
    int function(struct rpc_call *call, GPU(Method##Response) *response, struct error *err)

/* report_methods.c */
UNARY(handle_get_info, GetInfo);
UNARY(handle_get_stats, GetStats);
SENDING(handle_export_trace, ExportTrace);

/* lease_methods.c */
SENDING(handle_open_session, OpenSession);
SENDING(handle_reserve, Reserve);

/* buffer_methods.c */
UNARY(handle_create_buffer, CreateBuffer);
UNARY(handle_free_buffer, FreeBuffer);
RECEIVING(handle_upload, Upload);
SENDING(handle_download, Download);

/* graph_methods.c */
UNARY(handle_create_shader, CreateShader);
UNARY(handle_prepare_graph, PrepareGraph);
UNARY(handle_submit, Submit);
UNARY(handle_wait, Wait);
UNARY(handle_cancel, Cancel);
UNARY(handle_release, Release);

/* blob_methods.c */
RECEIVING(handle_put_blob, PutBlob);
UNARY(handle_load_blob, LoadBlob);
SENDING(handle_get_blob, GetBlob);
UNARY(handle_open_blob, OpenBlob);
UNARY(handle_unpin_blob, UnpinBlob);
UNARY(handle_delete_blob, DeleteBlob);
UNARY(handle_list_blobs, ListBlobs);

/* The context of a sink that sends. */
struct outlet {
    struct rpc_call *call;
    struct error *err;
};
