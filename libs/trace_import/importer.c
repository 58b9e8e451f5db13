#include "libs/trace_import/importer.h"

#include <fcntl.h>

#include "libs/base/arena.h"
#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"
#include "libs/client/pages.h"
#include "libs/trace_import/binaries.h"
#include "libs/trace_import/labels.h"

/* Well within the time for which a server waits for a silent client. */
#define HEARTBEAT_NS (NS_PER_SECOND)

enum {
    PIECE_BYTES = 512 * 1024,
};

void import_batch_cleanup(struct import_batch *batch) {
    vector_cleanup(&batch->files);
    vector_cleanup(&batch->binaries);
}

struct importer {
    const struct import_options *options;
    struct binary_sender sender;
    struct arena arena;
    struct rpc_stream *stream;
    /* A pipe may be silent, or a binary may take, for longer than the server would wait. */
    bool has_heartbeat;
    pthread_t heartbeat;
    pthread_mutex_t mutex; /* guards writes to the stream, and `is_over` */
    pthread_cond_t end;
    bool is_over;
};

static void *send_heartbeats(void *context) {
    struct importer *importer = context;
    TRACE(ImportRequest) empty = TRACE_INIT(IMPORT_REQUEST);
    HOLD(&importer->mutex);
    while (!importer->is_over) {
        bool was_woken = condition_wait_until(&importer->end, &importer->mutex,
                                              clock_monotonic_ns() + HEARTBEAT_NS);
        if (!was_woken && !importer->is_over)
            importer->is_over = rpc_stream_write(importer->stream, &empty.base, NULL) < 0;
    }
    return NULL;
}

static void stop_heartbeat(struct importer *importer) {
    pthread_mutex_lock(&importer->mutex);
    importer->is_over = true;
    pthread_cond_signal(&importer->end);
    pthread_mutex_unlock(&importer->mutex);
    if (MOVE_LEAVING(importer->has_heartbeat, false))
        pthread_join(importer->heartbeat, NULL);
}

static void importer_cleanup(struct importer *importer) {
    if (importer->stream)
        rpc_stream_cancel(importer->stream);
    stop_heartbeat(importer);
    rpc_stream_free(importer->stream);
    rpc_client_free(importer->sender.client);
    arena_cleanup(&importer->arena);
    importer->options->feedback->progress_end();
}

/* After a failure, the next read tells the cause. */
static bool write_request(struct importer *importer, const TRACE(ImportRequest) *request) {
    HOLD(&importer->mutex);
    return rpc_stream_write(importer->stream, &request->base, NULL) == 0;
}

static char *name_of(struct importer *importer, const char *path) {
    char *name = arena_strdup(&importer->arena, path_basename(path));
    if (name)
        utf8_repair(name);
    return name ?: "";
}

static int offer_binary(struct importer *importer, const TRACE(WantedBinary) *wanted,
                        struct error *err) {
    struct sent_binary sent;
    int r = send_wanted_binary(&importer->sender, wanted, &sent, err);
    if (r < 0)
        return r;
    TRACE(ImportBinary) offer = TRACE_INIT(IMPORT_BINARY);
    offer.id = sent.id.text;
    offer.sha256 = sent.sha256.text;
    TRACE(ImportRequest) request = TRACE_INIT(IMPORT_REQUEST);
    request.offer = &offer;
    write_request(importer, &request);
    return 0;
}

/* Reads up to the response that ends a file, asks for its data, or has the run. */
static int await(struct importer *importer, const TRACE(ImportResponse) **ret, struct error *err) {
    for (;;) {
        int r = kiln_trace_v1_trace_service_import_read(importer->stream, ret, err);
        if (r < 0)
            return r;
        if (r == 0)
            return error_set(err, -EIO, "the service ended the import without a run");
        const TRACE(ImportResponse) *response = *ret;
        if (response->file_is_read || response->wants_data || response->run)
            return 0;
        if (response->progress)
            importer->options->feedback->progress(
                response->progress->stage, "", response->progress->done, response->progress->total);
        r = response->wanted ? offer_binary(importer, response->wanted, err) : 0;
        if (r < 0)
            return r;
    }
}

static int open_recording(const char *path, struct stat *ret, struct error *err) {
    AUTO(fd)
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, ret) < 0)
        return error_wrap(err, negative_errno(), "%s", path);
    return S_ISDIR(ret->st_mode) ? error_wrap(err, -EISDIR, "%s", path) : MOVE_FD(fd);
}

/* Returns 1 if the service has read it. */
static int offer_in_place(struct importer *importer, TRACE(ImportFile) file, const char *path,
                          const struct stat *status, struct error *err) {
    AUTO(memory) char *absolute = realpath(path, NULL);
    TRACE(LocalFile) local = TRACE_INIT(LOCAL_FILE);
    local.path = field_of_span(span_of_text(absolute ?: ""));
    local.device = status->st_dev;
    local.inode = status->st_ino;
    local.ctime_ns = status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec;
    file.local = &local;
    TRACE(ImportRequest) request = TRACE_INIT(IMPORT_REQUEST);
    request.file = &file;
    importer->options->feedback->progress("reading", file.name, 0, (uint64_t)status->st_size);
    write_request(importer, &request);
    const TRACE(ImportResponse) *response;
    int r = await(importer, &response, err);
    return r < 0 ? r : !response->wants_data;
}

static int send_file(struct importer *importer, const struct import_batch *batch,
                     const struct import_file *entry, struct error *err) {
    const char *path = entry->path;
    struct stat status = {0};
    AUTO(fd) int fd = open_recording(path, &status, err);
    if (fd < 0)
        return fd;
    AUTO(memory) uint8_t *piece = malloc(PIECE_BYTES);
    if (!piece)
        return -ENOMEM;
    TRACE(ImportFile) file = TRACE_INIT(IMPORT_FILE);
    file.name = strcmp(path, "-") == 0 ? "standard input" : name_of(importer, path);
    file.is_unfiltered = batch->is_unfiltered;
    file.starts_at_exec = batch->starts_at_exec;
    file.command_id = entry->command_id;
    file.binary_number = entry->binary_number;
    TRACE(ImportRequest) request = TRACE_INIT(IMPORT_REQUEST);
    bool is_local = S_ISREG(status.st_mode) && strcmp(path, "-") != 0 &&
                    !importer->options->services.gateway_url;
    int r = is_local ? offer_in_place(importer, file, path, &status, err) : 0;
    if (r != 0)
        return r < 0 ? r : 0;
    request.file = is_local ? NULL : &file;
    for (uint64_t done = 0; !request.awaits_file; done += request.data.len) {
        importer->options->feedback->progress("reading", file.name, done, (uint64_t)status.st_size);
        ssize_t size = fd_read_full(fd, piece, PIECE_BYTES);
        if (size < 0)
            return error_wrap(err, (int)size, "%s", path);
        request.data = (ProtobufCBinaryData){(size_t)size, piece};
        request.awaits_file = size < PIECE_BYTES;
        if (!write_request(importer, &request))
            break;
        request.file = NULL;
    }
    return await(importer, &(const TRACE(ImportResponse) *){NULL}, err);
}

static int add_binary(struct importer *importer, struct named_binary binary,
                      TRACE(ImportStart) *start, struct error *err) {
    struct sent_binary *sent = arena_new_array(&importer->arena, 1, sizeof(*sent));
    TRACE(ImportBinary) *message = arena_new_array(&importer->arena, 1, sizeof(*message));
    if (!sent || !message)
        return -ENOMEM;
    start->binaries[start->n_binaries++] = message;
    *message = (TRACE(ImportBinary))TRACE_INIT(IMPORT_BINARY);
    message->id = sent->id.text;
    message->sha256 = sent->sha256.text;
    message->name = name_of(importer, binary.name);
    return send_binary(&importer->sender, binary.path, true, sent, err);
}

static int add_binaries(struct importer *importer, const struct import_batch *batch,
                        TRACE(ImportStart) *start, struct error *err) {
    const struct flag_list *paths = &importer->options->binaries;
    start->binaries =
        arena_new_array(&importer->arena, paths->count + batch->binaries.count + 1, sizeof(void *));
    if (!start->binaries)
        return -ENOMEM;
    VECTOR_EACH (path, paths) {
        int r = add_binary(importer, (struct named_binary){*path, *path}, start, err);
        if (r < 0)
            return r;
    }
    VECTOR_EACH (binary, &batch->binaries) {
        int r = add_binary(importer, *binary, start, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int begin(struct importer *importer, const struct import_batch *batch, struct error *err) {
    const struct import_options *options = importer->options;
    TRACE(ImportStart) start = TRACE_INIT(IMPORT_START);
    start.max_events = options->max_events;
    int r = parse_labels(&options->labels, &importer->arena, &start.labels, &start.n_labels, err);
    if (r < 0)
        return r;
    r = add_binaries(importer, batch, &start, err);
    if (r < 0)
        return r;
    r = kiln_trace_v1_trace_service_import_start(importer->sender.client, &importer->stream, err);
    if (r < 0)
        return r;
    TRACE(ImportRequest) request = TRACE_INIT(IMPORT_REQUEST);
    request.start = &start;
    write_request(importer, &request);
    importer->has_heartbeat =
        pthread_create(&importer->heartbeat, NULL, send_heartbeats, importer) == 0;
    return 0;
}

static void pass_on_warnings(const struct importer *importer, const TRACE(Run) *run) {
    for (size_t i = 0; i < run->n_warnings; i++)
        importer->options->feedback->warning(run->warnings[i]);
}

static int finish(struct importer *importer, TRACE(ImportResponse) **ret, struct error *err) {
    stop_heartbeat(importer);
    rpc_stream_close(importer->stream);
    const TRACE(ImportResponse) *response;
    int r = await(importer, &response, err);
    if (r < 0)
        return r;
    if (!response->run)
        return error_set(err, -EIO, "the service ended the import without a run");
    importer->options->feedback->progress_end();
    pass_on_warnings(importer, response->run);
    for (size_t i = 0; i < response->n_later_runs; i++)
        pass_on_warnings(importer, response->later_runs[i]);
    return copy_page(&response->base, (ProtobufCMessage **)ret);
}

int import_recordings(const struct import_options *options, const struct import_batch *batch,
                      TRACE(ImportResponse) **ret, struct error *err) {
    VECTOR_EACH (file, &batch->files)
        if (strcmp(file->path, "-") != 0 && access(file->path, R_OK) < 0)
            return error_wrap(err, negative_errno(), "%s", file->path);
    AUTO(importer)
    struct importer importer = {
        .options = options,
        .sender = {NULL, &options->debug_dirs, options->feedback, batch->is_from_this_boot},
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .end = PTHREAD_COND_INITIALIZER,
    };
    int r = services_connect(&options->services, "trace", &importer.sender.client, err);
    if (r < 0)
        return r;
    r = begin(&importer, batch, err);
    if (r < 0)
        return r;
    VECTOR_EACH (file, &batch->files) {
        r = send_file(&importer, batch, file, err);
        if (r < 0)
            return r;
    }
    return finish(&importer, ret, err);
}
