#include "services/gpu/core/link_requests.h"

enum {
    MAX_HOLDS = 256,
};

static void release_holds(struct link *link) {
    while (link->holds.count)
        kiln_gpu_buffer_release(link->holds.items[--link->holds.count]);
    kiln_gpu_release(MOVE(link->gpu));
}

void link_cleanup(struct link *link) {
    release_holds(link);
    vector_cleanup(&link->holds);
    kiln_gpu_quota_release(link->quota);
}

void link_sweep(struct link *link) {
    if (link->gpu && kiln_gpu_is_lost(link->gpu))
        release_holds(link);
}

static int copy_on_device(struct kiln_gpu *gpu, struct kiln_gpu_buffer *source,
                          struct kiln_gpu_buffer *target) {
    struct kiln_gpu_node node = {KILN_GPU_COPY, .source = kiln_gpu_view_of(source),
                                 .target = kiln_gpu_view_of(target)};
    struct kiln_gpu_graph_options options = {.label = "copy for a client"};
    AUTO(kiln_gpu_graph) struct kiln_gpu_graph *graph = NULL;
    AUTO(kiln_gpu_completion) struct kiln_gpu_completion *completion = NULL;
    return kiln_gpu_graph_prepare(gpu, &node, 1, &options, &graph)
               ?: kiln_gpu_submit(graph, &completion)
               ?: kiln_gpu_completion_wait(completion, KILN_GPU_FOREVER);
}

/* A descriptor cannot be made read-only, so one client could change the blob for all. */
static int copy_blob(struct link *link, struct kiln_gpu *gpu, const struct wire_message *request,
                     const struct blob_use *blob, struct kiln_gpu_buffer **ret, struct error *err) {
    int r = link->quota
                ? 0
                : arbiter_new_quota(link->arbiter, gpu, request->owner, 0, &link->quota, err);
    struct kiln_gpu_buffer_options options = {KILN_GPU_MEMORY_SHARED, request->handle.sharing,
                                              .quota = link->quota};
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *copy = NULL;
    r = r ?: blobs_allocate(&link->arbiter->blobs, gpu, blob->info.size, &options, &copy, err);
    if (r < 0 || (r = gpu_result(copy_on_device(gpu, blob->buffer, copy), err)) < 0)
        return error_wrap(err, r, "copy the blob for this client");
    *ret = MOVE(copy);
    return 0;
}

static int give_blob(struct link *link, struct kiln_gpu *gpu, const struct wire_message *request,
                     struct wire_message *response, int *ret_fd, struct error *err) {
    link_sweep(link);
    link->gpu = link->gpu ?: kiln_gpu_retain(gpu);
    if (link->holds.count == MAX_HOLDS || !vector_reserve(&link->holds, 1))
        return error_set(err, -ENOBUFS, "a link gets %d blobs at most", MAX_HOLDS);
    AUTO(blob_use) struct blob_use blob = {0};
    int r = arbiter_use_blob(link->arbiter, gpu, request->text, false, &blob, err);
    if (r < 0 || !blob.buffer)
        return r;
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *given = NULL;
    enum kiln_gpu_sharing own = gpu_buffer_info(blob.buffer).sharing;
    if (own && (request->handle.sharing ?: own) == own)
        given = MOVE(blob.buffer);
    else
        r = copy_blob(link, gpu, request, &blob, &given, err);
    r = r ?: gpu_result(kiln_gpu_buffer_export(given, &response->handle, ret_fd), err);
    return r ?: vector_push(&link->holds, MOVE(given));
}

static int give_buffer(struct session *session, const struct wire_message *request,
                       struct wire_message *response, int *ret_fd, struct error *err) {
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = NULL;
    return session_get(session, OBJECT_BUFFER, request->buffer_id, &buffer, err)
               ?: gpu_result(kiln_gpu_buffer_export(buffer, &response->handle, ret_fd), err);
}

static int take_buffer(struct link *link, struct kiln_gpu *gpu, struct session *session,
                       const struct kiln_gpu_handle *handle, int fd, uint64_t *ret_id,
                       struct error *err) {
    if (fd < 0)
        return error_set(err, -EINVAL, "no descriptor came with the request");
    struct kiln_gpu_buffer *buffer = NULL;
    int r;
    do
        r = kiln_gpu_buffer_import(gpu, handle, fd, session->quota, &buffer);
    while (blobs_make_room(&link->arbiter->blobs, gpu, r));
    return gpu_result(r, err) ?: session_add(session, gpu, OBJECT_BUFFER, buffer, 1, ret_id, err);
}

int link_answer(struct link *link, const struct wire_message *request, int fd,
                struct wire_message *response, int *ret_fd, struct error *err) {
    if (request->code < WIRE_RECEIVE_BLOB || request->code > WIRE_SEND_BUFFER)
        return error_set(err, -ENOSYS, "there is no request with the number %d", request->code);
    AUTO(kiln_gpu) struct kiln_gpu *gpu = NULL;
    int r = arbiter_gpu(link->arbiter, &gpu, err);
    if (r == 0 && request->code == WIRE_RECEIVE_BLOB) {
        r = give_blob(link, gpu, request, response, ret_fd, err);
    } else if (r == 0) {
        AUTO(session) struct session *session = NULL;
        r = sessions_find(&link->arbiter->sessions, request->owner, &session, err);
        if (r == 0 && request->code == WIRE_RECEIVE_BUFFER)
            r = give_buffer(session, request, response, ret_fd, err);
        else if (r == 0)
            r = take_buffer(link, gpu, session, &request->handle, fd, &response->buffer_id, err);
    }
    /* The library has one code for both. */
    return r == -EAGAIN || r == -EBADFD ? -ENODEV : r;
}
