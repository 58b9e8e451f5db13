/* The methods that read a run's events: ReadRun, GetTimeline and Export. */
#include "libs/rpc/pager.h"
#include "services/trace/queries/export.h"
#include "services/trace/queries/merge.h"
#include "services/trace/queries/timeline.h"
#include "services/trace/services.h"

enum {
    DEFAULT_PAGE_EVENTS = 10000,
    MAX_PAGE_EVENTS = 50000,
    CHECK_INTERVAL = 1 << 18,
    DEFAULT_RESOLUTION = 1000,
    MAX_RESOLUTION = 16384,
    DEFAULT_DEPTH = 64,
    MAX_DEPTH = 1024,
    LANE_CALLS = 16384,
};

/* --- ReadRun. */

static int add_tables(struct pager *pager, const struct run *run) {
    int r = 0;
    VECTOR_EACH (thread, &run->threads) {
        TRACE(Thread) row = TRACE_INIT(THREAD);
        row.id = thread->id;
        row.process_id = thread->process_id;
        row.name = run_text(run, thread->name);
        row.process_name = run_text(run, thread->process_name);
        r = r ?: pager_add(pager, &row.base);
    }
    VECTOR_EACH (function, &run->functions) {
        TRACE(Function) row = TRACE_INIT(FUNCTION);
        row.symbol = run_text(run, function->symbol);
        row.path = run_text(run, function->path);
        row.file = run_text(run, function->file);
        row.line = (uint32_t)function->line;
        row.binary_index = (int32_t)function->binary;
        r = r ?: pager_add(pager, &row.base);
    }
    return r;
}

struct reading {
    const TRACE(ReadRunRequest) *request;
    const struct run *run;
    struct pager *pager;
    const struct thread_filter *filter;
    uint64_t count;
};

static int add_event(void *context, uint64_t seq_no, uint32_t index, const struct event *event) {
    struct reading *reading = context;
    const struct thread *thread = &reading->run->threads.items[index];
    if (reading->request->end_ns && event->time >= reading->request->end_ns)
        return 1;
    if (!thread_filter_has(reading->filter, thread))
        return seq_no % CHECK_INTERVAL ? 0
                                       : rpc_call_check(reading->pager->call, reading->pager->err);
    TRACE(Event) row = TRACE_INIT(EVENT);
    row.seq_no = seq_no;
    row.t_ns = event->time;
    row.thread_id = thread->id;
    row.thread_index = index;
    row.function_index = event_function(event->code);
    row.kind = event_kind(event->code) == EVENT_ENTER
                   ? KILN__TRACE__V1__EVENT_KIND__EVENT_KIND_ENTER
                   : KILN__TRACE__V1__EVENT_KIND__EVENT_KIND_EXIT;
    return pager_add(reading->pager, &row.base) ?: ++reading->count == reading->request->limit;
}

int handle_read_run(struct rpc_call *call, const TRACE(ReadRunRequest) *request,
                    struct error *err) {
    AUTO(stored_run) struct stored_run stored;
    AUTO(thread_filter) struct thread_filter filter = {0};
    struct view view;
    int r = open_view(call, request->run_id, "", &stored, &view, err)
                ?: thread_filter_init(&filter, request->thread_ids, request->n_thread_ids);
    if (r < 0)
        return r;
    TRACE(ReadRunResponse) response = TRACE_INIT(READ_RUN_RESPONSE);
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    if (!request->only_events) {
        response.run = (TRACE(Run) *)view.summary;
        r = add_tables(&pager, view.run);
    }
    pager.max_rows = request->page_size < MAX_PAGE_EVENTS
                         ? request->page_size ?: DEFAULT_PAGE_EVENTS
                         : MAX_PAGE_EVENTS;
    if (r == 0 && !request->no_events && !view.event)
        r = merge_events(view.tracks, request->start_ns, request->start_seq_no,
                         rpc_call_claim(call)->quota, add_event,
                         &(struct reading){request, view.run, &pager, .filter = &filter}, err);
    return r ?: pager_flush(&pager);
}

/* --- GetTimeline. */

struct lane_writer {
    struct rpc_call *call;
    struct error *err;
    TRACE(Lane) lane;
    uint64_t starts[LANE_CALLS];
    uint64_t ends[LANE_CALLS];
    uint32_t depths[LANE_CALLS];
    uint32_t functions[LANE_CALLS];
};

static int send_lane(struct lane_writer *writer) {
    TRACE(Lane) *lane = &writer->lane;
    TRACE(GetTimelineResponse) response = TRACE_INIT(GET_TIMELINE_RESPONSE);
    response.lanes = &lane;
    response.n_lanes = 1;
    lane->n_end_ns = lane->n_depths = lane->n_function_indexes = lane->n_start_ns;
    int r = lane->n_start_ns ? rpc_call_send(writer->call, &response.base, writer->err)
                             : rpc_call_check(writer->call, writer->err);
    lane->n_start_ns = 0;
    return r;
}

static int add_call(void *context, const struct timeline_call *call) {
    struct lane_writer *writer = context;
    size_t at = writer->lane.n_start_ns++;
    writer->starts[at] = call->start_ns;
    writer->ends[at] = call->end_ns;
    writer->depths[at] = call->depth;
    writer->functions[at] = call->function;
    return at + 1 == LANE_CALLS ? send_lane(writer) : 0;
}

int handle_get_timeline(struct rpc_call *call, const TRACE(GetTimelineRequest) *request,
                        struct error *err) {
    if (request->resolution > MAX_RESOLUTION || request->max_depth > MAX_DEPTH)
        return error_set(err, -EINVAL, "a timeline has %d steps and %d rows at most",
                         MAX_RESOLUTION, MAX_DEPTH);
    AUTO(stored_run) struct stored_run stored;
    AUTO(thread_filter) struct thread_filter filter = {0};
    struct view view;
    int r = open_view(call, request->run_id, "", &stored, &view, err)
                ?: thread_filter_init(&filter, request->thread_ids, request->n_thread_ids);
    struct lane_writer *writer = r < 0 ? NULL : rpc_call_allocate(call, 1, sizeof(*writer));
    if (!writer)
        return r ?: -ENOBUFS;
    writer->call = call;
    writer->err = err;
    writer->lane = (TRACE(Lane))TRACE_INIT(LANE);
    writer->lane.start_ns = writer->starts;
    writer->lane.end_ns = writer->ends;
    writer->lane.depths = writer->depths;
    writer->lane.function_indexes = writer->functions;
    AUTO(timeline)
    struct timeline timeline = {&view,
                                request->start_ns,
                                request->end_ns ?: view.summary->duration_ns,
                                request->resolution ?: DEFAULT_RESOLUTION,
                                request->max_depth ?: DEFAULT_DEPTH,
                                add_call,
                                .context = writer};
    for (size_t i = 0; i < view.run->threads.count && timeline.start_ns < timeline.end_ns && r == 0;
         i++) {
        const struct thread *thread = &view.run->threads.items[i];
        writer->lane.thread_index = (uint32_t)i;
        writer->lane.thread_id = thread->id;
        if (thread_filter_has(&filter, thread))
            r = timeline_add_thread(&timeline, thread, err) ?: send_lane(writer);
    }
    /* So an answer has a page even if it has no calls. */
    TRACE(GetTimelineResponse) last = TRACE_INIT(GET_TIMELINE_RESPONSE);
    return r ?: rpc_call_send_last(call, &last.base, err);
}

/* --- Export. */

struct export_stream {
    struct rpc_call *call;
    struct error *err;
};

static int send_data(void *context, struct span piece) {
    const struct export_stream *out = context;
    TRACE(ExportResponse) response = TRACE_INIT(EXPORT_RESPONSE);
    response.data = field_of_span(piece);
    return rpc_call_send(out->call, &response.base, out->err);
}

int handle_export(struct rpc_call *call, const TRACE(ExportRequest) *request, struct error *err) {
    /* In the order of ExportFormat. */
    static int (*const formats[])(struct exporter *) = {NULL, export_chrome, export_pprof,
                                                        export_speedscope, export_folded};
    if (request->format <= 0 || request->format >= ARRAY_SIZE(formats))
        return error_set(err, -EINVAL,
                         "the format is none of chrome, pprof, speedscope and folded");
    AUTO(stored_run) struct stored_run stored;
    struct view view;
    AUTO(exporter)
    struct exporter exporter = {&view, send_data, &(struct export_stream){call, err}, .err = err};
    return open_view(call, request->run_id, request->event, &stored, &view, err)
               ?: formats[request->format](&exporter);
}
