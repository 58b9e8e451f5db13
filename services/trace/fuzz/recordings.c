#include <assert.h>
#include <sys/mman.h>
#include <zstd.h>

#include "libs/base/cleanup.h"
#include "libs/symbols/index_builder.h"
#include "services/trace/builds/advice.h"
#include "services/trace/fuzz/targets.h"
#include "services/trace/queries/costs.h"
#include "services/trace/queries/export.h"
#include "services/trace/queries/merge.h"
#include "services/trace/queries/summary.h"
#include "services/trace/queries/timeline.h"
#include "services/trace/run/format.h"

enum {
    MAX_EVENTS = 500,
    MAX_FILE_BYTES = 1 << 18,
    /* Small and odd, so that records cross the pieces. */
    PIECE_BYTES = 1021,
};

static struct {
    const char *path;
    struct buffer bytes;
    struct symbol_index index;
} binary;

void recording_set_binary(const char *path) {
    AUTO(mapping) struct mapping file = {0};
    int r = mapping_of_path(binary.path = path, &file)
                ?: symbol_index_build(&file.bytes, 1, &binary.bytes, NULL)
                ?: symbol_index_open(buffer_span(&binary.bytes), &binary.index, NULL);
    assert(r == 0);
}

static int find_binary(void *context, const struct binary_request *wanted, struct found_binary *ret,
                       struct error *err) {
    if (binary.path && !strstr(wanted->path, "gone"))
        ret->index = &binary.index;
    return 0;
}

static int read_code(void *context, void *handle, struct mapping *ret, struct error *err) {
    return mapping_of_path(binary.path, ret);
}

static int fill(void *context, struct buffer *out, struct error *err) {
    struct cursor *in = context;
    size_t size = in->rest.size < PIECE_BYTES ? in->rest.size : PIECE_BYTES;
    return buffer_sink(out, cursor_take(in, size)) ?: size > 0;
}

/* --- The run that came of it. */

static int load_block(void *context, const struct block *block, struct event *ret,
                      struct error *err) {
    struct cursor in = cursor_at(*(const struct span *)context, block->offset);
    struct span packed = cursor_take(&in, block->size);
    uint8_t plain[MAX_BATCH_BYTES];
    size_t size = ZSTD_decompress(plain, sizeof(plain), packed.data, packed.size);
    bool ok = !ZSTD_isError(size) && batch_decode((struct span){plain, size}, block->count, ret);
    assert(ok);
    return 0;
}

static int check_event(void *context, uint64_t seq_no, uint32_t thread, const struct event *event) {
    uint64_t *time_ns = context;
    assert(event->time >= *time_ns);
    *time_ns = event->time;
    return 0;
}

static int check_call(void *context, const struct timeline_call *call) {
    const struct run *run = context;
    assert(call->start_ns <= call->end_ns && call->function < run->functions.count);
    return 0;
}

static int discard(void *context, struct span piece) {
    return 0;
}

static void query(const TRACE(Run) *summary, const struct run *run, struct span events) {
    struct tracks tracks = {run->threads.items, run->threads.count, run->blocks.items, load_block,
                            &events};
    struct view view = {summary, run, .tracks = &tracks};
    uint64_t last_ns = 0;
    int r = view_choose(&view, "", NULL)
                ?: merge_events(&tracks, 0, 0, NULL, check_event, &last_ns, NULL);
    assert(r == 0 && last_ns <= summary->duration_ns);
    AUTO(timeline)
    struct timeline timeline = {&view, 0,          summary->duration_ns + 1, 10,
                                8,     check_call, .context = (void *)run};
    VECTOR_EACH (thread, &run->threads)
        r = r ?: timeline_add_thread(&timeline, thread, NULL);
    AUTO(summary) struct summary sums = {0};
    AUTO(cost_report) struct cost_report report = {0};
    r = r ?: summary_make(&view, NULL, &sums, NULL) ?: cost_report_make(run, &report);
    VECTOR_EACH (row, &sums.rows)
        assert(row->wall_ns <= summary->duration_ns);
    AUTO(exporter) struct exporter exporter = {&view, .sink = discard};
    r = r ?: export_chrome(&exporter) ?: export_speedscope(&exporter) ?: export_pprof(&exporter) ?: export_folded(&exporter);
    assert(r == 0);
}

static void advise(const TRACE(Run) *summary, const struct run *run) {
    AUTO(schedule) struct schedule schedule = {0};
    AUTO(advice_list) struct advice_list advice = {0};
    int r =
        advice_make_schedule(summary, run, &schedule) ?: advice_find(summary, &schedule, &advice);
    assert(r == 0 && schedule.critical_ns <= summary->duration_ns &&
           schedule.path.duration_ns <= summary->duration_ns);
}

static void read_back(const struct draft *draft, int events_fd) {
    AUTO(buffer) struct buffer tables = {0};
    AUTO(run) struct run run = {0};
    AUTO(mapping) struct mapping events = {0};
    int r = format_write_tables(&draft->run, &tables)
                ?: format_read_tables(buffer_span(&tables), &run, &(size_t){0}, NULL)
                ?: mapping_of_fd(events_fd, &events);
    assert(r == 0);
    query(&draft->summary, &run, events.bytes);
    advise(&draft->summary, &run);
}

static int read_file(struct sources *sources, struct span bytes, uint64_t command_id) {
    struct cursor in = cursor_over(bytes);
    AUTO(input) struct input file = {fill, &in, .max_bytes = MAX_FILE_BYTES};
    return sources_read(sources, "input", (struct source_hints){.command_id = command_id}, &file);
}

/* After a build's log and this mark comes the profile of its command 1. */
static int read_files(struct sources *sources, struct span input) {
    static const char mark[] = "PROFILE";
    const char *found = build_log_format.recognizes(input)
                            ? memmem(input.data, input.size, mark, strlen(mark))
                            : NULL;
    struct cursor in = cursor_over(input);
    int r = read_file(
        sources, cursor_take(&in, found ? (size_t)(found - (const char *)input.data) : input.size),
        0);
    cursor_take(&in, strlen(mark));
    return r ?: found ? read_file(sources, in.rest, 1) : 0;
}

void fuzz_recording(struct span input, const struct format *format) {
    if (format && !format->recognizes(input))
        return;
    struct error err = {0};
    struct import_host host = {
        NULL, find_binary, read_code, NULL, getenv("TMPDIR") ?: "/tmp", MAX_EVENTS, MAX_FILE_BYTES};
    AUTO(draft) struct draft draft;
    AUTO(fd) int events_fd = memfd_create("events", MFD_CLOEXEC);
    int r = draft_start(&draft, &host, &err);
    assert(r == 0 && events_fd >= 0);
    if (binary.path && input.size % 2 == 0 &&
        draft_add_binary(&draft, &(struct found_binary){binary.path, .index = &binary.index}) == 0)
        draft.binaries.items[0]->is_given = true;
    AUTO(buffer) struct buffer later = {0};
    AUTO(sources) struct sources sources = {&draft, .later_tables = &later};
    r = read_files(&sources, input) ?: sources_finish(&sources, events_fd);
    assert(r == 0 || ((r == -EINVAL || r == -EFBIG) && *err.message));
    if (r == 0)
        read_back(&draft, events_fd);
}

/* Compressed here, or hardly a mutation would get past zstd. */
void fuzz_tables(struct span input) {
    size_t room = ZSTD_compressBound(input.size);
    AUTO(memory) uint8_t *object = malloc(1 + room);
    *object = RUN_FORMAT_VERSION;
    size_t size = 1 + ZSTD_compress(object + 1, room, input.data, input.size, -1);
    AUTO(run) struct run run = {0};
    int r = format_read_tables((struct span){object, size}, &run, &(size_t){0}, NULL);
    assert(r == 0 || r == -EBADMSG);
}
