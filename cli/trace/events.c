/* kiln trace events, timeline and export: the commands that show a run in time. */
#include <ctype.h>
#include <inttypes.h>

#include "cli/trace/client.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"

enum {
    DEFAULT_TEXT_RESOLUTION = 100,
    MAX_INDENT = 60,
};

static struct {
    uint64_t start_ns;
    uint64_t end_ns;
    struct flag_list threads;
    uint32_t limit;
    uint32_t resolution;
    uint32_t max_depth;
    int format;
    const char *event;
    const char *output;
} settings = {.format = -1, .event = ""};

/* What events refer to. */
struct names {
    struct arena arena;
    char *run_id;
    VECTOR(char *) functions;
    VECTOR(uint64_t) wanted_threads;
};

static void names_cleanup(struct names *names) {
    arena_cleanup(&names->arena);
    vector_cleanup(&names->functions);
    vector_cleanup(&names->wanted_threads);
}

static int parse_range(const struct options *options, struct names *names, struct error *err) {
    if (settings.end_ns && settings.end_ns <= settings.start_ns)
        return error_set(err, -EINVAL, "--end must be later than --start");
    int r = find_run_operand(options, &names->run_id, err);
    if (r < 0)
        return r;
    VECTOR_EACH (text, &settings.threads) {
        char *end;
        r = vector_push(&names->wanted_threads, strtoull(*text, &end, 10));
        if (r < 0)
            return r;
        if (*end || !isdigit((unsigned char)**text))
            return error_set(err, -EINVAL, "--thread: \"%s\" is no thread id", *text);
    }
    return 0;
}

static int keep_names(void *context, const void *message, struct error *err) {
    struct names *names = context;
    const TRACE(ReadRunResponse) *page = message;
    if (page->run && !(names->run_id = arena_strdup(&names->arena, page->run->id)))
        return -ENOMEM;
    for (size_t i = 0; i < page->n_functions; i++) {
        char *symbol = arena_strdup(&names->arena, page->functions[i]->symbol);
        if (!symbol || vector_push(&names->functions, symbol) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void print_function(const struct names *names, uint32_t index) {
    print_name(index < names->functions.count ? names->functions.items[index] : "?", stdout);
    putchar('\n');
}

static void print_seconds(uint64_t ns) {
    printf("%5" PRIu64 ".%09" PRIu64, ns / NS_PER_SECOND, ns % NS_PER_SECOND);
}

/* --- events. */

static int print_events(void *context, const void *message, struct error *err) {
    struct names *names = context;
    const TRACE(ReadRunResponse) *page = message;
    if (page->run && page->run->total_samples > 0)
        return error_set(err, -EINVAL,
                         "the run has samples and no events; see `kiln trace timeline`");
    if (page->run)
        printf("%10s %15s %8s  %-5s  Function\n", "Number", "Seconds", "Thread", "");
    int r = keep_names(names, page, err);
    for (size_t i = 0; i < page->n_events && r == 0; i++) {
        const TRACE(Event) *event = page->events[i];
        printf("%10" PRIu64 " ", event->seq_no);
        print_seconds(event->t_ns);
        printf(" %8" PRIu64 "  %-5s  ", event->thread_id,
               event->kind == KILN__TRACE__V1__EVENT_KIND__EVENT_KIND_ENTER ? "enter" : "exit");
        print_function(names, event->function_index);
    }
    return r;
}

static int events(const struct options *options, struct error *err) {
    AUTO(names) struct names names = {0};
    int r = parse_range(options, &names, err);
    if (r < 0)
        return r;
    TRACE(ReadRunRequest) request = TRACE_INIT(READ_RUN_REQUEST);
    request.run_id = names.run_id;
    request.start_ns = settings.start_ns;
    request.end_ns = settings.end_ns;
    request.thread_ids = names.wanted_threads.items;
    request.n_thread_ids = names.wanted_threads.count;
    request.limit = settings.limit;
    return print_pages(options, kiln_trace_v1_trace_service_read_run_start, &request.base,
                       print_events, &names, err);
}

/* --- timeline. */

static int compare_starts(const void *left, const void *right, void *context) {
    const TRACE(Lane) *lane = context;
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    return COMPARE(lane->start_ns[a], lane->start_ns[b])
               ?: COMPARE(lane->depths[a], lane->depths[b]);
}

static int print_lane(const struct names *names, const TRACE(Lane) *lane, struct error *err) {
    size_t count = lane->n_start_ns;
    if (lane->n_end_ns != count || lane->n_depths != count || lane->n_function_indexes != count)
        return error_set(err, -EBADMSG, "the columns of a lane differ in length");
    AUTO(memory) size_t *order = calloc(count + 1, sizeof(*order));
    if (!order)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), compare_starts, (void *)lane);
    for (const size_t *at = order; at < order + count; at++) {
        printf("%8" PRIu64 " ", lane->thread_id);
        print_seconds(lane->start_ns[*at]);
        printf(" %10s  %*s", quantity_of_ns(lane->end_ns[*at] - lane->start_ns[*at]).text,
               2 * (int)(lane->depths[*at] < MAX_INDENT ? lane->depths[*at] : MAX_INDENT), "");
        print_function(names, lane->function_indexes[*at]);
    }
    return 0;
}

static int print_timeline(void *names, const void *message, struct error *err) {
    const TRACE(GetTimelineResponse) *page = message;
    int r = 0;
    for (size_t i = 0; i < page->n_lanes && r == 0; i++)
        r = print_lane(names, page->lanes[i], err);
    return r;
}

static int read_names(const struct options *options, struct names *names, struct error *err) {
    TRACE(ReadRunRequest) request = TRACE_INIT(READ_RUN_REQUEST);
    request.run_id = names->run_id;
    request.no_events = true;
    int r = print_pages(options, kiln_trace_v1_trace_service_read_run_start, &request.base,
                        keep_names, names, err);
    if (r == 0)
        printf("%8s %15s %10s  Function\n", "Thread", "Start, seconds", "Duration");
    return r;
}

static int timeline(const struct options *options, struct error *err) {
    AUTO(names) struct names names = {0};
    int r = parse_range(options, &names, err);
    if (r < 0)
        return r;
    if (!options->json && (r = read_names(options, &names, err)) < 0)
        return r;
    TRACE(GetTimelineRequest) request = TRACE_INIT(GET_TIMELINE_REQUEST);
    request.run_id = names.run_id;
    request.start_ns = settings.start_ns;
    request.end_ns = settings.end_ns;
    request.thread_ids = names.wanted_threads.items;
    request.n_thread_ids = names.wanted_threads.count;
    request.resolution = settings.resolution ?: options->json ? 0 : DEFAULT_TEXT_RESOLUTION;
    request.max_depth = settings.max_depth;
    return print_pages(options, kiln_trace_v1_trace_service_get_timeline_start, &request.base,
                       print_timeline, &names, err);
}

/* --- export. */

static int write_export(void *file, const void *page, struct error *err) {
    return export_file_write(file, span_of_field(((const TRACE(ExportResponse) *)page)->data), err);
}

static int export(const struct options *options, struct error *err) {
    TRACE(ExportRequest) request = TRACE_INIT(EXPORT_REQUEST);
    request.format = (TRACE(ExportFormat))(settings.format + 1);
    request.event = (char *)settings.event;
    if (settings.format < 0)
        return error_set(err, -EINVAL, "name a --format: chrome, pprof, speedscope or folded");
    AUTO(export_file) struct export_file file = {settings.output, -1};
    if (request.format == KILN__TRACE__V1__EXPORT_FORMAT__EXPORT_FORMAT_PPROF &&
        export_file_is_terminal(&file))
        return error_set(err, -EINVAL, "pprof's format is binary; name a file with -o");
    int r = find_run_operand(options, &request.run_id, err);
    if (r < 0)
        return r;
    r = print_pages(options, kiln_trace_v1_trace_service_export_start, &request.base, write_export,
                    &file, err);
    if (r < 0)
        return r;
    return export_file_write(&file, (struct span){0}, err);
}

static const struct flag range_flags[] = {
    {"start", FLAG_TIME, &settings.start_ns, "TIME", "From this time in the run on, such as 1.5s."},
    {"end", FLAG_TIME, &settings.end_ns, "TIME", "Up to this time."},
    {"thread", FLAG_LIST, &settings.threads, "ID", "Only this thread. May be repeated."},
    {0},
};

static const struct flag event_flags[] = {
    {"", FLAG_TABLE, (void *)range_flags, NULL, NULL},
    {"limit", FLAG_NUMBER, &settings.limit, "N", "The most events. Default: all."},
    {0},
};

static const struct flag timeline_flags[] = {
    {"", FLAG_TABLE, (void *)range_flags, NULL, NULL},
    {"resolution", FLAG_NUMBER, &settings.resolution, "N",
     "The number of steps in the range. Default: 100, and 1000 with --json."},
    {"depth", FLAG_NUMBER, &settings.max_depth, "N", "Leave out what is deeper. Default: 64."},
    {0},
};

static const struct flag export_flags[] = {
    {"format", FLAG_CHOICE, &settings.format, "chrome|pprof|speedscope|folded",
     "Perfetto opens chrome."},
    {"o", FLAG_TEXT, &settings.output, "FILE", "Default: standard output."},
    {"output", FLAG_TEXT, &settings.output, "FILE", "The same as -o."},
    {"event", FLAG_TEXT, &settings.event, "NAME",
     "Which of a run's sampled events. Default: the first."},
    {0},
};

const struct command trace_event_commands[] = {
    {"trace events", "List entries and exits in time order.", true, events,
     "  kiln trace events [RUN] --start 1.5s --end 1.6s --thread 4711", event_flags},
    {"trace timeline", "Show each thread's calls that are long enough to see at a resolution.",
     true, timeline, "  kiln trace timeline [RUN] --resolution 20", timeline_flags},
    {"trace export", "Write a run for Perfetto, pprof, speedscope or a flame graph.", false, export,
     "  kiln trace export [RUN] --format chrome -o trace.json", export_flags},
    {0},
};
