/* A session's shaders and graphs, and their replays. */
#include <sys/param.h>

#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "services/gpu/service.h"
#include "services/gpu/validator.h"

/* Between looks at whether the client is still there. */
#define WAIT_SLICE_NS (100 * NS_PER_MS)

enum {
    QUOTAS_IN_GRAPH = 4,
};

UNARY(handle_create_shader, CreateShader) {
    const struct gpu_service *service = rpc_call_context(call);
    if (!service->allows_spirv)
        return error_set(err, -EACCES,
                         "clients' SPIR-V is refused, since a shader can hang the device for all: "
                         "the operator can allow it with --gpu-allow-spirv");
    AUTO(scope) struct scope scope = {0};
    struct span module = span_of_field(request->spirv);
    int r = scope_enter(&scope, call, request->session, err) ?: validate_spirv(module, err);
    struct kiln_gpu_shader *shader = NULL;
    if (r == 0)
        r = gpu_result(
            kiln_gpu_shader_new(scope.gpu, module.data, module.size, request->entry_point, &shader),
            err);
    return r
               ?: session_add(scope.session, scope.gpu, OBJECT_SHADER, shader, 1,
                              &response->shader_id, err);
}

static int read_transfer(struct scope *scope, enum kiln_gpu_node_kind kind,
                         const GPU(Transfer) *message, struct kiln_gpu_node *node,
                         struct error *err) {
    node->kind = kind;
    return scope_view(scope, message->source, &node->source, err)
               ?: scope_view(scope, message->target, &node->target, err);
}

static int read_compute(struct rpc_call *call, struct scope *scope, const GPU(Compute) *message,
                        struct kiln_gpu_node *node, struct error *err) {
    if (message->n_group_counts > ARRAY_SIZE(node->group_counts))
        return error_set(err, -EINVAL, "work groups have three dimensions at most");
    for (size_t i = 0; i < message->n_group_counts; i++)
        if ((node->group_counts[i] = message->group_counts[i]) == 0)
            return error_set(err, -EINVAL, "a count of work groups is 0");
    struct kiln_gpu_view *views = rpc_call_allocate(call, message->n_bindings + 1, sizeof(*views));
    int r = views
                ? session_get(scope->session, OBJECT_SHADER, message->shader_id, &node->shader, err)
                : -ENOMEM;
    for (size_t i = 0; i < message->n_bindings && r == 0; i++)
        r = scope_view(scope, message->bindings[i], &views[i], err);
    node->kind = KILN_GPU_COMPUTE;
    node->bindings = views;
    node->binding_count = (uint32_t)message->n_bindings;
    node->constants = message->constants.data;
    node->constant_bytes = (uint32_t)message->constants.len;
    return r;
}

static int read_node(struct rpc_call *call, struct scope *scope, const GPU(Node) *message,
                     struct kiln_gpu_node *node, struct error *err) {
    node->after = message->after;
    node->after_count = (uint32_t)message->n_after;
    switch (message->work_case) {
    case KILN__GPU__V1__NODE__WORK_UPLOAD:
        return read_transfer(scope, KILN_GPU_UPLOAD, message->upload, node, err);
    case KILN__GPU__V1__NODE__WORK_DOWNLOAD:
        return read_transfer(scope, KILN_GPU_DOWNLOAD, message->download, node, err);
    case KILN__GPU__V1__NODE__WORK_COPY:
        return read_transfer(scope, KILN_GPU_COPY, message->copy, node, err);
    case KILN__GPU__V1__NODE__WORK_FILL:
        node->kind = KILN_GPU_FILL;
        node->pattern = message->fill->pattern;
        return scope_view(scope, message->fill->target, &node->target, err);
    case KILN__GPU__V1__NODE__WORK_COMPUTE:
        return read_compute(call, scope, message->compute, node, err);
    default:
        return 0; /* the runtime refuses it */
    }
}

/* What the device has been given cannot be recalled, even after its client has gone. */
static int check_amount(const struct scope *scope, const struct kiln_gpu_node *nodes, size_t count,
                        struct error *err) {
    uint64_t quota_bytes = kiln_gpu_quota_usage(scope->gpu, scope->session->quota).max_bytes;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        if ((bytes += nodes[i].target.size) / QUOTAS_IN_GRAPH > quota_bytes)
            return error_set(err, -EFBIG,
                             "a graph writes at most %d times its session's quota of %s",
                             QUOTAS_IN_GRAPH, quantity_of_bytes(quota_bytes).text);
    return 0;
}

UNARY(handle_prepare_graph, PrepareGraph) {
    AUTO(scope) struct scope scope = {0};
    size_t count = request->n_nodes;
    struct kiln_gpu_node *nodes = rpc_call_allocate(call, count + 1, sizeof(*nodes));
    if (!nodes)
        return -ENOMEM;
    int r = scope_enter(&scope, call, request->session, err);
    for (size_t i = 0; i < count && r == 0; i++)
        if ((r = read_node(call, &scope, request->nodes[i], &nodes[i], err)) < 0)
            error_wrap(err, r, "node %zu", i);
    r = r ?: check_amount(&scope, nodes, count, err);
    struct kiln_gpu_graph_options options = {request->label, .slot_count = request->slot_count};
    struct kiln_gpu_graph *graph = NULL;
    r = r ?: gpu_result(kiln_gpu_graph_prepare(scope.gpu, nodes, count, &options, &graph), err);
    for (size_t i = 0; i < count; i++)
        kiln_gpu_shader_release(nodes[i].shader);
    return r
               ?: session_add(scope.session, scope.gpu, OBJECT_GRAPH, graph, count,
                              &response->graph_id, err);
}

UNARY(handle_submit, Submit) {
    AUTO(scope) struct scope scope = {0};
    AUTO(kiln_gpu_graph) struct kiln_gpu_graph *graph = NULL;
    int r = scope_enter(&scope, call, request->session, err)
                ?: session_get(scope.session, OBJECT_GRAPH, request->graph_id, &graph, err);
    if (r < 0)
        return r;
    struct kiln_gpu_completion *completion = NULL;
    r = session_submit(scope.session, graph, &completion, err);
    response->is_busy = r == -EBUSY;
    if (r < 0)
        return response->is_busy ? 0 : r;
    return session_add(scope.session, scope.gpu, OBJECT_COMPLETION, completion, 1,
                       &response->completion_id, err);
}

/* It needs no device, so that it can tell of a loss. */
static int find_completion(struct rpc_call *call, const char *name, uint64_t id,
                           struct kiln_gpu_completion **ret, struct error *err) {
    AUTO(session) struct session *session = NULL;
    return sessions_find(&arbiter_of(call)->sessions, name, &session, err)
               ?: session_get(session, OBJECT_COMPLETION, id, ret, err);
}

UNARY(handle_wait, Wait) {
    AUTO(kiln_gpu_completion) struct kiln_gpu_completion *completion = NULL;
    int r = find_completion(call, request->session, request->completion_id, &completion, err);
    int64_t deadline_ns = clock_monotonic_ns() + request->timeout_ms * NS_PER_MS;
    int result = -ETIMEDOUT;
    /* Once no time is left it is a poll, which gives -EBUSY. */
    while (r == 0 && result == -ETIMEDOUT) {
        int64_t left_ns = MIN(deadline_ns - clock_monotonic_ns(), WAIT_SLICE_NS);
        result = kiln_gpu_completion_wait(completion, (uint64_t)MAX(left_ns, 0));
        r = result == -ETIMEDOUT ? rpc_call_wait(call, 0, err) : 0;
    }
    response->state = result == 0            ? GPU_ENUM(STATE, SUCCEEDED)
                      : result == -EBUSY     ? GPU_ENUM(STATE, PENDING)
                      : result == -ECANCELED ? GPU_ENUM(STATE, CANCELLED)
                                             : GPU_ENUM(STATE, FAILED);
    if (r < 0 || response->state != GPU_ENUM(STATE, FAILED))
        return r;
    struct error *cause = rpc_call_allocate(call, 1, sizeof(*cause));
    if (!cause)
        return -ENOMEM;
    gpu_result(result, cause);
    response->error = cause->message;
    return 0;
}

UNARY(handle_cancel, Cancel) {
    AUTO(kiln_gpu_completion) struct kiln_gpu_completion *completion = NULL;
    int r = find_completion(call, request->session, request->completion_id, &completion, err);
    response->is_cancelled = r == 0 && kiln_gpu_completion_cancel(completion);
    return r;
}

UNARY(handle_release, Release) {
    AUTO(session) struct session *session = NULL;
    return sessions_find(&arbiter_of(call)->sessions, request->session, &session, err)
               ?: session_forget(session, request->id, err);
}
