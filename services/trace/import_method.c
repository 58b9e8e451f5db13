/* Import: turns the stream of requests into inputs, and speaks for the draft to the client. */
#include <stdio.h>

#include "libs/base/clock.h"
#include "libs/base/log.h"
#include "services/trace/local_file.h"
#include "services/trace/services.h"
#include "services/trace/sources/source.h"

#define REPORT_INTERVAL_NS (NS_PER_SECOND / 5)

enum {
    DATA_FIELD = 3,
    MAX_PARTS = 16,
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
    struct draft later_drafts[MAX_PARTS - 1];
    size_t later_count;
    /* The runs that it makes: one, unless a file has several tables. */
    struct part {
        struct draft *draft;
        int events_fd;
        struct time_id id;
    } parts[MAX_PARTS];
    size_t part_count;
};

static void import_cleanup(struct import *import) {
    VECTOR_EACH (binary, &import->binaries)
        binary_cleanup(*binary);
    vector_cleanup(&import->binaries);
    vector_cleanup(&import->given);
    for (size_t i = 0; i < import->part_count; i++)
        fd_cleanup(&import->parts[i].events_fd);
    for (size_t i = 0; i < import->later_count; i++)
        draft_cleanup(&import->later_drafts[i]);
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

static int open_binary(struct import *import, const char *id, const char *sha256,
                       struct found_binary *ret, struct error *err) {
    struct binary *binary = arena_new_array(&import->draft.arena, 1, sizeof(*binary));
    if (*sha256 && !text_is_hex(sha256, 64, 64))
        return error_set(err, -EINVAL, "\"%.80s\" is no SHA-256 in lower-case hexadecimal", sha256);
    int r = !binary ? -ENOMEM : vector_push(&import->binaries, binary) ?: binaries_open(import->services->binaries, id, binary, err);
    if (r == 0)
        *ret = (struct found_binary){NULL, *sha256 ? sha256 : binary->sha256.text,
                                     *binary->index->facts.build_id.text
                                         ? binary->index->facts.build_id.text
                                         : ret->build_id,
                                     binary->index, binary};
    return r;
}

static int ask_for_binary(struct import *import, const struct binary_request *needed,
                          struct found_binary *ret, struct error *err) {
    TRACE(WantedBinary) wanted = TRACE_INIT(WANTED_BINARY);
    wanted.path = draft_copy(&import->draft, span_of_text(needed->path));
    wanted.build_id = (char *)needed->build_id;
    wanted.inode = needed->inode;
    TRACE(ImportResponse) response = TRACE_INIT(IMPORT_RESPONSE);
    response.wanted = &wanted;
    int r = kiln_trace_v1_trace_service_import_send(import->call, &response, err);
    while (r == 0 && (r = receive(import, err)) == 0 && import->request && !import->request->offer)
        continue;
    const TRACE(ImportBinary) *offer = r == 0 && import->request ? import->request->offer : NULL;
    import->is_file_due = import->is_data_due = false;
    return offer && *offer->id ? open_binary(import, offer->id, offer->sha256, ret, err) : r;
}

static int find_binary(void *context, const struct binary_request *needed, struct found_binary *ret,
                       struct error *err) {
    struct import *import = context;
    int r = import->is_awaited && import->request ? ask_for_binary(import, needed, ret, err) : 0;
    struct error own = {0};
    if (r == 0 && !ret->index && *needed->build_id &&
        (r = open_binary(import, needed->build_id, "", ret, &own)) < 0)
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

static int apply_start(struct import *import, const TRACE(ImportStart) *start, struct error *err) {
    struct draft *draft = &import->draft;
    draft->host.max_events = start->max_events ?: draft->host.max_events;
    for (size_t i = 0; i < start->n_binaries; i++) {
        const TRACE(ImportBinary) *given = start->binaries[i];
        struct found_binary found = {0};
        int64_t r = open_binary(import, given->id, given->sha256, &found, err);
        found.name = *given->name ? given->name : given->id;
        if (r < 0 || (r = draft_add_binary(draft, &found)) < 0)
            return (int)r;
        draft->binaries.items[r]->is_given = true;
        if (vector_push(&import->given, (uint32_t)r) < 0)
            return -ENOMEM;
    }
    int r = 0;
    for (size_t i = 0; i < start->n_labels && r == 0; i++)
        r = draft_add_label(draft, start->labels[i]->key, start->labels[i]->value);
    return r;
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
                                 number > 0 ? import->given.items[number - 1] : ID_NONE,
                                 file->command_id};
    AUTO(local_file) struct local_file local = {.fd = -1};
    AUTO(input) struct input input = {fill, import, .max_bytes = import->draft.host.max_file_bytes};
    int r = (file->local ? try_local_file(import, &local, &input, err) : 0)
                ?: sources_read(sources, *file->name ? file->name : "recording", hints, &input);
    counter_add(&import->services->storage.counters.imported_bytes, input.offset);
    return r;
}

static int read_files(struct import *import, struct sources *sources, struct error *err) {
    int r = 0;
    while (r == 0 && (r = seek_file(import, err)) == 0 && import->request &&
           MOVE_LEAVING(import->is_file_due, false))
        r = read_file(import, sources, err);
    return r;
}

static int finish_part(struct import *import, struct sources *sources, struct error *err) {
    int fd = draft_scratch_file(sources->draft);
    if (fd < 0)
        return fd;
    import->parts[import->part_count++] = (struct part){sources->draft, .events_fd = fd};
    return sources_finish(sources, fd) ?: rpc_call_check(import->call, err);
}

static int fill_from_buffer(void *text, struct buffer *out, struct error *err) {
    AUTO(buffer) struct buffer taken = MOVE_LEAVING(*(struct buffer *)text, (struct buffer){0});
    return buffer_sink(out, buffer_span(&taken)) ?: taken.size > 0;
}

static int read_later_tables(struct import *import, struct buffer *later, struct error *err) {
    const struct draft *first = &import->draft;
    int r = 0;
    while (r == 0 && later->size > 0) {
        if (import->part_count == MAX_PARTS)
            return error_set(err, -EFBIG, "an import makes %d runs at most", MAX_PARTS);
        struct draft *draft = &import->later_drafts[import->later_count++];
        AUTO(sources) struct sources sources = {draft, .later_tables = later};
        AUTO(buffer) struct buffer text = MOVE_LEAVING(*later, (struct buffer){0});
        AUTO(input) struct input input = {fill_from_buffer, &text, .max_bytes = UINT64_MAX};
        char name[MAX_FILE_NAME_BYTES + 1];
        snprintf(name, sizeof(name), "%.200s, from table %zu on", first->summary.sources[0]->name,
                 import->part_count + 1);
        r = draft_start(draft, &first->host, err)
                ?: sources_read(&sources, name, (struct source_hints){0}, &input)
                       ?: finish_part(import, &sources, err);
        draft->summary.labels = first->summary.labels;
        draft->summary.n_labels = first->summary.n_labels;
    }
    return r;
}

/* Only once all have been read, so that a wrong table leaves no run behind. */
static int store_parts(struct import *import, struct error *err) {
    struct trace_services *services = import->services;
    TRACE(Run) *runs[MAX_PARTS] = {0};
    for (size_t i = 0; i < import->part_count; i++) {
        struct part *part = &import->parts[i];
        TRACE(Run) *run = runs[i] = &part->draft->summary;
        int r = runs_add(services->runs, run, &part->id, &part->draft->run, part->events_fd, err);
        if (r < 0)
            return r;
        counter_add(&services->storage.counters.imported_event_count, run->total_events);
        counter_add(&services->storage.counters.imported_sample_count, run->total_samples);
        log_info("imported run %s", part->id.text);
    }
    TRACE(ImportResponse) response = TRACE_INIT(IMPORT_RESPONSE);
    response.run = runs[0];
    response.later_runs = runs + 1;
    response.n_later_runs = import->part_count - 1;
    return rpc_call_send_last(import->call, &response.base, err);
}

static int run_import(struct rpc_call *call, struct trace_services *services, struct error *err) {
    AUTO(import)
    struct import import = {call, services, rpc_call_set_bulk(call, DATA_FIELD),
                            .reported_ns = clock_monotonic_ns()};
    struct import_host host = {&import,
                               find_binary,
                               read_code,
                               report,
                               services->storage.stores.dir,
                               services->options.max_events,
                               services->options.max_import_bytes};
    struct draft *draft = &import.draft;
    int r = draft_start(draft, &host, err) ?: receive(&import, err);
    if (r < 0 || (import.request && import.request->start &&
                  (r = apply_start(&import, import.request->start, err)) < 0))
        return r;
    AUTO(buffer) struct buffer later = {0};
    AUTO(sources) struct sources sources = {draft, .later_tables = &later};
    return read_files(&import, &sources, err) ?: finish_part(&import, &sources, err)
               ?: read_later_tables(&import, &later, err) ?: store_parts(&import, err);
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
