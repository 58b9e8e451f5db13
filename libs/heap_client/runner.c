#include "libs/heap_client/runner.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/heap_client/trigger.h"

enum {
    LOGGED_STACKS = 5,
    LOGGED_DEPTH = 8,
    LOGGED_PROCESSES = 3,
    WRITTEN_STACKS = 50,
    WRITTEN_PROCESSES = 20,
    LIVENESS_MS = 1000,
    /* A service that hangs must not keep the runner, and so its command's caller, for ever. */
    CALL_TIMEOUT_MS = 120 * 1000,
};

struct runner_options runner_options = {300, 10, .reporting_path = "."};

const struct flag runner_flags[] = {
    {"check-interval-secs", FLAG_NUMBER, &runner_options.check_interval_secs, "N",
     "Compare the retained bytes with those of the last report this often. Default: 300."},
    {"report-pct-change-trigger", FLAG_NUMBER, &runner_options.report_pct_change_trigger, "N",
     "Report if they differ by more than this percentage. Default: 10."},
    {"reporting-path", FLAG_TEXT, &runner_options.reporting_path, "DIR",
     "For the reports; it is created if need be. Default: the current directory."},
    {"expand-frames", FLAG_SWITCH, &runner_options.expand_frames, NULL,
     "Reports show inlined calls, files and lines."},
    {"gen-flamegraphs", FLAG_SWITCH, &runner_options.gen_flamegraphs, NULL,
     "Write an SVG beside each report."},
    {"measure-allocated-not-retained", FLAG_SWITCH, &runner_options.measure_allocated_not_retained,
     NULL, "Compare and rank by all bytes that were ever allocated."},
    {0},
};

int runner_prepare(struct error *err) {
    const char *path = runner_options.reporting_path;
    if (runner_options.check_interval_secs == 0)
        return error_set(err, -EINVAL, "--check-interval-secs is at least 1");
    /* The default is no mistake, and most commands end before their first report. */
    if (strcmp(path, ".") == 0)
        return 0;
    int r = directory_create(AT_FDCWD, path, 0777);
    AUTO(fd) int fd = r < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (r == 0 && (fd < 0 || eaccess(path, W_OK | X_OK) < 0))
        r = negative_errno();
    return r < 0 ? error_wrap(err, r, "--reporting-path %s", path) : 0;
}

struct runner {
    const struct options *options;
    char *profile_id;
    HEAP(View) view;
    int stop_fd;
    bool has_ended;
    uint64_t retained_bytes;
    uint64_t allocated_bytes;
};

/* Connects anew, which starts the service if it has gone. */
static int ask(const struct runner *runner, stream_starter *start, const ProtobufCMessage *request,
               page_reader *read, void *context, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = connect_to_local(runner->options, "heap", &client, err);
    if (r < 0)
        return r;
    client->timeout_ms = CALL_TIMEOUT_MS;
    return read_pages(client, start, request, read, context, err);
}

static int add_totals(void *context, const void *page, struct error *err) {
    struct runner *runner = context;
    const HEAP(TopResponse) *response = page;
    runner->has_ended |= response->profile && !response->profile->is_live;
    for (size_t i = 0; i < response->n_processes; i++) {
        runner->retained_bytes += response->processes[i]->retained_bytes;
        runner->allocated_bytes += response->processes[i]->allocated_bytes;
    }
    return 0;
}

static int read_totals(struct runner *runner, struct error *err) {
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    request.profile_id = runner->profile_id;
    request.view = &runner->view;
    request.only_totals = true;
    runner->retained_bytes = runner->allocated_bytes = 0;
    int r =
        ask(runner, kiln_heap_v1_heap_service_top_start, &request.base, add_totals, runner, err);
    runner->has_ended |= r == -ENOENT;
    return r;
}

static int64_t now_ns(void *context) {
    return clock_monotonic_ns();
}

static bool is_stopped(const struct runner *runner, int timeout_ms) {
    return runner->has_ended ||
           poll(&(struct pollfd){runner->stop_fd, POLLIN, 0}, 1, timeout_ms) > 0;
}

static bool wait_until(void *context, int64_t deadline_ns) {
    struct runner *runner = context;
    for (int64_t left_ns; (left_ns = deadline_ns - clock_monotonic_ns()) > 0;) {
        int64_t left_ms = left_ns / NS_PER_MS + 1,
                most_ms = runner->stop_fd < 0 ? LIVENESS_MS : INT32_MAX;
        if (is_stopped(runner, (int)(left_ms < most_ms ? left_ms : most_ms)))
            return false;
        if (runner->stop_fd < 0)
            read_totals(runner, NULL);
    }
    return !runner->has_ended;
}

static bool measure(void *context, uint64_t *ret_bytes) {
    struct runner *runner = context;
    struct error err = {0};
    int r = read_totals(runner, &err);
    /* That all has just ended is no change to report. */
    if (is_stopped(runner, 0))
        return false;
    if (r < 0)
        fprintf(stderr, "kiln: the heap was not checked: %s\n", error_text(&err, r));
    *ret_bytes = runner_options.measure_allocated_not_retained ? runner->allocated_bytes
                                                               : runner->retained_bytes;
    return r == 0;
}

/* Appends the top stacks as text. */
static int describe(const struct runner *runner, bool is_brief, struct buffer *out,
                    struct error *err) {
    HEAP(View) view = runner->view;
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    request.profile_id = runner->profile_id;
    request.view = &view;
    view.depth = is_brief ? LOGGED_DEPTH : 0;
    request.limit = is_brief ? LOGGED_STACKS : WRITTEN_STACKS;
    request.process_limit = is_brief ? LOGGED_PROCESSES : WRITTEN_PROCESSES;
    AUTO(memory) char *text = NULL;
    size_t size = 0;
    struct top_printer printer = {open_memstream(&text, &size), .measure = view.measure};
    if (!printer.out)
        return -ENOMEM;
    int r = ask(runner, kiln_heap_v1_heap_service_top_start, &request.base, print_top_page,
                &printer, err);
    fclose(printer.out);
    return r ?: buffer_sink(out, (struct span){text, size});
}

static int write_files(const struct runner *runner, const char *stem, struct buffer *text,
                       struct error *err) {
    char path[PATH_MAX], graph_path[PATH_MAX];
    AUTO(export_file) struct export_file file = {path, -1};
    AUTO(export_file) struct export_file graph = {graph_path, -1};
    HEAP(ExportRequest) request = HEAP_INIT(EXPORT_REQUEST);
    request.profile_id = runner->profile_id;
    request.view = (HEAP(View) *)&runner->view;
    request.format = HEAP_ENUM(EXPORT_FORMAT, SVG);
    directory_create(AT_FDCWD, runner_options.reporting_path, 0777);
    int r = path_format(path, "%s.txt", stem);
    r = r ?: path_format(graph_path, "%s.svg", stem);
    r = r ?: describe(runner, false, text, err);
    r = r ?: export_file_write(&file, buffer_span(text), err);
    if (r < 0 || !runner_options.gen_flamegraphs)
        return r;
    return ask(runner, kiln_heap_v1_heap_service_export_start, &request.base, write_export_page,
               &graph, err);
}

/* The log is the report too, so one that has no file counts all the same. */
static bool report(void *context, uint64_t bytes, uint64_t reported_bytes) {
    const struct runner *runner = context;
    AUTO(buffer) struct buffer text = {0};
    AUTO(buffer) struct buffer log = {0};
    buffer_printf(&text, "%s %s", quantity_of_bytes(bytes).text,
                  runner_options.measure_allocated_not_retained ? "allocated" : "retained");
    if (reported_bytes > 0)
        buffer_printf(&text, ", %+.1f%% since the last report",
                      100 * ((double)bytes / (double)reported_bytes - 1));
    buffer_printf(&text, ".\n");
    buffer_printf(&log, "kiln: heap report: %s", text.failed ? "" : (const char *)text.data);
    char stem[PATH_MAX];
    struct error err = {0};
    int r = describe(runner, true, &log, &err);
    if (r < 0) {
        fprintf(stderr, "kiln: no heap report: %s\n", error_text(&err, r));
        return false;
    }
    r = path_format(stem, "%s/%s", runner_options.reporting_path,
                    report_name_of(clock_read_ns(CLOCK_REALTIME), runner->retained_bytes).text)
            ?: write_files(runner, stem, &text, &err);
    if (r < 0)
        buffer_printf(&log, "kiln: the report's files are not whole: %s\n", error_text(&err, r));
    else
        buffer_printf(&log, "kiln: more is in %s.txt\n", stem);
    fd_write_all(STDERR_FILENO, buffer_span(&log));
    return true;
}

void runner_run(const struct options *options, const char *profile_id, uint32_t pid, int stop_fd) {
    struct runner runner = {options, (char *)profile_id, HEAP_INIT(VIEW), .stop_fd = stop_fd};
    bool is_allocated = runner_options.measure_allocated_not_retained;
    runner.view.pid = pid;
    /* What a process that has ended retained is gone; what it allocated still counts. */
    runner.view.only_running = !is_allocated;
    runner.view.measure =
        is_allocated ? HEAP_ENUM(MEASURE, ALLOCATED) : HEAP_ENUM(MEASURE, RETAINED);
    runner.view.expand_frames = runner_options.expand_frames;
    trigger_run(&(struct trigger){runner_options.check_interval_secs * NS_PER_SECOND,
                                  runner_options.report_pct_change_trigger, &runner, now_ns,
                                  wait_until, measure, report});
}
