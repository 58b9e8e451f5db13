/* Export and Import. */
#include "libs/base/file.h"
#include "libs/base/mapping.h"
#include "services/heap/queries/export.h"
#include "services/heap/storage/archive.h"
#include "services/heap/view.h"

enum {
    PIECE_BYTES = 256 * 1024,
    DATA_FIELD = 1,
};

#define MAX_IMPORT_BYTES (UINT64_C(16) << 30)

struct export_stream {
    struct rpc_call *call;
    struct error *err;
    struct buffer pending;
};

static void export_stream_cleanup(struct export_stream *stream) {
    buffer_cleanup(&stream->pending);
}

static int flush(struct export_stream *stream) {
    HEAP(ExportResponse) response = HEAP_INIT(EXPORT_RESPONSE);
    response.data = field_of_span(buffer_span(&stream->pending));
    stream->pending.size = 0;
    return stream->pending.failed ? -ENOMEM
                                  : rpc_call_send(stream->call, &response.base, stream->err);
}

static int send_bytes(void *context, struct span bytes) {
    struct export_stream *stream = context;
    int r = 0;
    for (struct cursor in = cursor_over(bytes); in.rest.size > 0 && r == 0;) {
        size_t room = PIECE_BYTES - stream->pending.size;
        r = buffer_sink(&stream->pending,
                        cursor_take(&in, in.rest.size < room ? in.rest.size : room))
                ?: stream->pending.size == PIECE_BYTES ? flush(stream)
                                                       : 0;
    }
    return r;
}

/* An empty graph would pass for a program that allocates nothing. */
static int check_seen(const struct view *view, const struct call_tree *tree, struct error *err) {
    const HEAP(Process) *unseen = NULL;
    VECTOR_EACH (process, &view->profile.processes)
        if ((*process)->coverage != HEAP_ENUM(COVERAGE, FULL) && (*process)->n_warnings > 0)
            unseen = unseen ?: *process;
    return tree->stacks.count > 0 || !unseen
               ? 0
               : error_set(err, -EBADFD, "there is nothing to export of %s: %s",
                           path_basename(unseen->program), unseen->warnings[0]);
}

static int export_stacks(const HEAP(ExportRequest) * request, struct export_stream *stream) {
    AUTO(view) struct view view = {0};
    int r = view_open(stream->call, request->profile_id, request->view, &view, stream->err);
    if (r < 0)
        return r;
    bool is_pprof = request->format == HEAP_ENUM(EXPORT_FORMAT, PPROF);
    view.wanted.expand_frames |= is_pprof;
    AUTO(call_tree)
    struct call_tree tree =
        view_new_tree(&view, request->is_of_mappings ? ACCOUNT_MAPPED : ACCOUNT_HEAP);
    size_t count = view.profile.processes.count;
    const HEAP(Process) *first = count ? view.profile.processes.items[0] : NULL;
    struct export export = {&tree,
                            view.measure,
                            count == 1 ? first->command : view.profile.summary->command,
                            first ? first->program : "",
                            view.profile.summary->duration_ns,
                            send_bytes,
                            stream};
    r = view_add_to_tree(&view, &tree, count > 1, false, stream->err);
    r = r ?: check_seen(&view, &tree, stream->err);
    return r
               ?: is_pprof                                       ? export_pprof(&export)
              : request->format == HEAP_ENUM(EXPORT_FORMAT, SVG) ? export_flame_graph(&export)
                                                                 : export_folded(&export);
}

int handle_export(struct rpc_call *call, const HEAP(ExportRequest) * request, struct error *err) {
    AUTO(export_stream) struct export_stream stream = {call, .err = err};
    AUTO(profile) struct profile profile = {0};
    if (request->format < HEAP_ENUM(EXPORT_FORMAT, PPROF) ||
        request->format > HEAP_ENUM(EXPORT_FORMAT, KILN))
        return error_set(err, -EINVAL, "name a format");
    int r = request->format != HEAP_ENUM(EXPORT_FORMAT, KILN)
                ? export_stacks(request, &stream)
                : profiles_open(profiles_of(call), request->profile_id, true, &profile, err)
                      ?: archive_write(profiles_of(call), &profile, send_bytes, &stream, err);
    return r ?: flush(&stream);
}

static int receive(struct rpc_call *call, struct mapping *ret, struct error *err) {
    const struct rpc_bulk *data = rpc_call_set_bulk(call, DATA_FIELD);
    AUTO(fd) int fd = file_create_nameless(profiles_of(call)->stores.dir);
    const HEAP(ImportRequest) * request;
    int r = fd < 0 ? error_wrap(err, fd, "write to the service's disk") : 0;
    while (r == 0 && (r = kiln_heap_v1_heap_service_import_receive(call, &request, err)) > 0) {
        if ((r = rpc_bulk_pour(data, fd_sink, &fd)) < 0)
            return error_wrap(err, r, "write to the service's disk");
        if ((uint64_t)lseek(fd, 0, SEEK_CUR) > MAX_IMPORT_BYTES)
            return error_set(err, -EFBIG, "a profile has %s at most",
                             quantity_of_bytes(MAX_IMPORT_BYTES).text);
    }
    return r ?: mapping_of_fd(fd, ret);
}

int handle_import(struct rpc_call *call, HEAP(ImportResponse) * response, struct error *err) {
    AUTO(mapping) struct mapping archive = {0};
    AUTO(profile) struct profile profile = {0};
    int r = receive(call, &archive, err);
    if (r < 0)
        return r;
    r = collector_import(rpc_call_context(call), archive.bytes, &profile, err);
    if (r < 0)
        return r;
    response->profile = profile.summary;
    response->was_there = r > 0;
    return rpc_call_send_last(call, &response->base, err);
}
