/* Import: turns the stream of requests into inputs, and speaks for the draft to the client. */
#include "libs/base/clock.h"
#include "libs/base/log.h"
#include "services/trace/local_file.h"
#include "services/trace/services.h"
#include "services/trace/sources/source.h"

#define REPORT_INTERVAL_NS (NS_PER_SECOND / 5)

enum {
    DATA_FIELD = 3,
    MAX_LABELS = 64,
    MAX_LABEL_BYTES = 1024,
    TURN_POLL_MS = 20,
};

struct import {
    struct rpc_call *call;
    struct trace_services *services;
    const struct rpc_bulk *data;
    /* The latest, of which the fields are dealt with in turn. NULL after the last. */
    const TRACE(ImportRequest) *request;
    bool is_file_due;
    bool is_data_due;
    bool is_awaited; /* the client has sent all of the file, and reads */
    bool has_finished;
    int64_t reported_ns;
    VECTOR(struct binary *) binaries;
    VECTOR(uint32_t) given; /* the draft's index of each of the start's binaries */
    struct draft draft;
};

static void import_cleanup(struct import *import) {
    VECTOR_EACH (binary, &import->binaries)
        binary_cleanup(*binary);
    vector_cleanup(&import->binaries);
    vector_cleanup(&import->given);
    draft_cleanup(&import->draft);
}

static int receive(struct import *import, struct error *err) {
    int r = kiln_trace_v1_trace_service_import_receive(import->call, &import->request, err);
    import->request = r > 0 ? import->request : NULL;
    import->is_file_due = r > 0 && import->request->file;
    import->is_data_due = r > 0 && import->data->size > 0;
    return r < 0 ? r : 0;
}

/* Gives the current file's next bytes, until another file or the end is due. */
static int fill(void *context, struct buffer *out, struct error *err) {
    struct import *import = context;
    while (!import->is_file_due && !import->is_awaited && !import->has_finished) {
        if (MOVE_LEAVING(import->is_data_due, false))
            return rpc_bulk_pour(import->data, buffer_sink, out) ?: 1;
        import->has_finished = !import->request || import->request->finish;
        import->is_awaited = !import->has_finished && import->request->awaits_file;
        int r = import->has_finished || import->is_awaited ? 0 : receive(import, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* --- The host of the draft. */

static int offer_binary(struct import *import, const char *id, const char *sha256,
                        struct binary_offer *ret, struct error *err) {
    struct binary *binary = arena_new_array(&import->draft.arena, 1, sizeof(*binary));
    if (*sha256 && !storage_is_hex(sha256, 64, 64))
        return error_set(err, -EINVAL, "\"%.80s\" is no SHA-256 in lower-case hexadecimal", sha256);
    int r = !binary ? -ENOMEM : vector_push(&import->binaries, binary) ?: binaries_open(import->services->binaries, id, binary, err);
    if (r == 0)
        *ret = (struct binary_offer){NULL, *sha256 ? sha256 : binary->sha256.text,
                                     *binary->index->facts.build_id.text
                                         ? binary->index->facts.build_id.text
                                         : ret->build_id,
                                     binary->index, binary};
    return r;
}

static int ask_for_binary(struct import *import, const struct binary_wish *wish,
                          struct binary_offer *ret, struct error *err) {
    TRACE(WantedBinary) wanted = TRACE_INIT(WANTED_BINARY);
    wanted.path = draft_copy(&import->draft, span_of_text(wish->path));
    wanted.build_id = (char *)wish->build_id;
    wanted.inode = wish->inode;
    TRACE(ImportResponse) response = TRACE_INIT(IMPORT_RESPONSE);
    response.wanted = &wanted;
    int r = kiln_trace_v1_trace_service_import_send(import->call, &response, err);
    while (r == 0 && (r = receive(import, err)) == 0 && import->request && !import->request->offer)
        continue;
    const TRACE(ImportBinary) *offer = r == 0 && import->request ? import->request->offer : NULL;
    import->is_file_due = import->is_data_due = false;
    return offer && *offer->id ? offer_binary(import, offer->id, offer->sha256, ret, err) : r;
}

static int find_binary(void *context, const struct binary_wish *wish, struct binary_offer *ret,
                       struct error *err) {
    struct import *import = context;
    int r = import->is_awaited && import->request ? ask_for_binary(import, wish, ret, err) : 0;
    struct error own = {0};
    if (r == 0 && !ret->index && *wish->build_id &&
        (r = offer_binary(import, wish->build_id, "", ret, &own)) < 0)
        return r == -ENOENT || r == -EINVAL ? 0 : error_set(err, r, "%s", own.message);
    return r;
}

static int read_code(void *context, void *handle, struct mapping *ret, struct error *err) {
    return binaries_read_code(((struct import *)context)->services->binaries, handle, ret, err);
}

static int report(void *context, const char *stage, uint64_t done, uint64_t total,
                  struct error *err) {
    struct import *import = context;
    if (clock_monotonic_ns() - import->reported_ns < REPORT_INTERVAL_NS)
        return 0;
    import->reported_ns = clock_monotonic_ns();
    TRACE(ImportProgress) progress = TRACE_INIT(IMPORT_PROGRESS);
    progress.stage = (char *)stage;
    progress.done = done;
    progress.total = total;
    TRACE(ImportResponse) response = TRACE_INIT(IMPORT_RESPONSE);
    response.progress = &progress;
    return kiln_trace_v1_trace_service_import_send(import->call, &response, err);
}

/* --- The steps. */

static int copy_labels(struct draft *draft, const TRACE(ImportStart) *start) {
    TRACE(Run) *summary = &draft->summary;
    TRACE(Label) *labels = arena_new_array(&draft->arena, MAX_LABELS, sizeof(*labels));
    if (!labels || !(summary->labels = arena_new_array(&draft->arena, MAX_LABELS, sizeof(void *))))
        return -ENOMEM;
    for (size_t i = 0; i < start->n_labels; i++) {
        struct span key = span_of_text(start->labels[i]->key);
        struct span value = span_of_text(start->labels[i]->value);
        if (i == MAX_LABELS || key.size == 0 || key.size + value.size > MAX_LABEL_BYTES)
            return error_set(draft->err, -EINVAL,
                             "a run has up to %d labels, each with a key, and of up to %d bytes",
                             MAX_LABELS, MAX_LABEL_BYTES);
        labels[i] = (TRACE(Label))TRACE_INIT(LABEL);
        labels[i].key = draft_copy(draft, key);
        labels[i].value = draft_copy(draft, value);
        summary->labels[summary->n_labels++] = &labels[i];
    }
    return 0;
}

static int apply_start(struct import *import, const TRACE(ImportStart) *start, struct error *err) {
    struct draft *draft = &import->draft;
    draft->host.max_events = start->max_events ?: draft->host.max_events;
    for (size_t i = 0; i < start->n_binaries; i++) {
        const TRACE(ImportBinary) *given = start->binaries[i];
        struct binary_offer offer = {0};
        int64_t r = offer_binary(import, given->id, given->sha256, &offer, err);
        offer.name = *given->name ? given->name : given->id;
        if (r < 0 || (r = draft_add_binary(draft, &offer)) < 0)
            return (int)r;
        draft->binaries.items[r]->is_given = true;
        if (vector_push(&import->given, (uint32_t)r) < 0)
            return -ENOMEM;
    }
    return copy_labels(draft, start);
}

/* Moves on until a file or the end is due. */
static int seek_file(struct import *import, struct error *err) {
    TRACE(ImportResponse) response = TRACE_INIT(IMPORT_RESPONSE);
    response.file_is_read = true;
    int r = MOVE_LEAVING(import->is_awaited, false) && import->request
                ? kiln_trace_v1_trace_service_import_send(import->call, &response, err)
                      ?: receive(import, err)
                : 0;
    AUTO(buffer) struct buffer stray = {0};
    if (r == 0 && ((r = fill(import, &stray, err)) > 0 || import->is_awaited))
        return error_set(err, -EINVAL, "`data` and `awaits_file` must follow a `file`");
    return r;
}

static int try_local_file(struct import *import, struct local_file *local, struct input *input,
                          struct error *err) {
    const TRACE(ImportRequest) *request = import->request;
    if (import->is_data_due || request->awaits_file || request->finish)
        return error_set(err, -EINVAL, "a `local` file needs a message of its own");
    import->is_awaited = rpc_call_is_local(import->call) &&
                         local_file_open(request->file->local, &import->draft, local, input);
    TRACE(ImportResponse) response = TRACE_INIT(IMPORT_RESPONSE);
    response.wants_data = true;
    return import->is_awaited
               ? 0
               : kiln_trace_v1_trace_service_import_send(import->call, &response, err);
}

static int read_file(struct import *import, struct sources *sources, struct error *err) {
    const TRACE(ImportFile) *file = import->request->file;
    int32_t number = file->binary_number;
    if (number < -1 || number > (int64_t)import->given.count)
        return error_set(err, -EINVAL, "`binary_number` is %d, of %zu binaries", number,
                         import->given.count);
    struct source_hints hints = {file->is_unfiltered, file->starts_at_exec, number != 0,
                                 number > 0 ? import->given.items[number - 1] : ID_NONE};
    AUTO(local_file) struct local_file local = {.fd = -1};
    AUTO(input) struct input input = {fill, import, .max_bytes = import->draft.host.max_file_bytes};
    int r = (file->local ? try_local_file(import, &local, &input, err) : 0)
                ?: sources_read(sources, *file->name ? file->name : "recording", hints, &input);
    counter_add(&import->services->storage.counters.imported_bytes, input.offset);
    return r;
}

static int read_files(struct import *import, struct sources *sources, struct error *err) {
    int r = 0;
    while (r == 0 && (r = seek_file(import, err)) == 0 && MOVE_LEAVING(import->is_file_due, false))
        r = read_file(import, sources, err);
    return r;
}

static int run_import(struct rpc_call *call, struct trace_services *services, struct error *err) {
    AUTO(import)
    struct import import = {call, services, rpc_call_set_bulk(call, DATA_FIELD),
                            .reported_ns = clock_monotonic_ns()};
    struct import_host host = {&import,
                               find_binary,
                               read_code,
                               report,
                               services->storage.dir,
                               services->options.max_events,
                               services->options.max_import_bytes};
    struct draft *draft = &import.draft;
    int r = draft_start(draft, &host, err) ?: receive(&import, err);
    if (r < 0 || (import.request && import.request->start &&
                  (r = apply_start(&import, import.request->start, err)) < 0))
        return r;
    AUTO(fd) int events_fd = draft_scratch_file(draft);
    struct sources sources = {.draft = draft};
    struct run_id id;
    if ((r = events_fd) < 0 || (r = read_files(&import, &sources, err)) < 0 ||
        (r = sources_finish(&sources, events_fd)) < 0 || (r = rpc_call_check(call, err)) < 0 ||
        (r = runs_add(services->runs, &draft->summary, &id, &draft->run, events_fd, err)) < 0)
        return r;
    services->is_sweep_due = true;
    counter_add(&services->storage.counters.imported_event_count, draft->summary.total_events);
    counter_add(&services->storage.counters.imported_sample_count, draft->summary.total_samples);
    log_info("imported run %s", id.text);
    TRACE(ImportResponse) response = TRACE_INIT(IMPORT_RESPONSE);
    response.run = &draft->summary;
    return rpc_call_send_last(call, &response.base, err);
}

static int await_turn(struct rpc_call *call, struct trace_services *services, struct error *err) {
    int r = 0;
    for (unsigned count = services->import_count; r == 0;) {
        if (count < services->options.max_imports &&
            atomic_compare_exchange_strong(&services->import_count, &count, count + 1))
            return 0;
        r = rpc_call_wait(call, count < services->options.max_imports ? 0 : TURN_POLL_MS, err);
        count = services->import_count;
    }
    return r;
}

int handle_import(struct rpc_call *call, struct error *err) {
    struct trace_services *services = rpc_call_context(call);
    int r = await_turn(call, services, err);
    if (r < 0)
        return r;
    r = run_import(call, services, err);
    services->import_count--;
    counter_add(r < 0 ? &services->storage.counters.failed_import_count
                      : &services->storage.counters.import_count,
                1);
    return r;
}
