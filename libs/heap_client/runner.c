#include "libs/heap_client/runner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/heap_client/text.h"
#include "libs/heap_client/transfer.h"
#include "libs/heap_client/trigger.h"

enum {
    BRIEF_STACKS = 5,
    BRIEF_DEPTH = 8,
    BRIEF_PROCESSES = 3,
    WRITTEN_STACKS = 50,
    WRITTEN_PROCESSES = 20,
    LIVENESS_MS = 1000,
    /* A service that hangs must not keep the runner, and so its command's caller, for ever. */
    CALL_TIMEOUT_MS = 120 * 1000,
};

static int create_writable_directory(const char *path) {
    int r = directory_create(AT_FDCWD, path, 0777);
    if (r < 0)
        return r;
    AUTO(fd) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || eaccess(path, W_OK | X_OK) < 0)
        return negative_errno();
    return 0;
}

int heap_runner_prepare(const struct heap_runner_options *options, struct error *err) {
    if (options->check_interval_secs == 0)
        return error_set(err, -EINVAL, "--check-interval-secs is at least 1");
    /* The default is no mistake, and most commands end before their first report. */
    if (strcmp(options->reporting_path, ".") == 0)
        return 0;
    int r = create_writable_directory(options->reporting_path);
    return r < 0 ? error_wrap(err, r, "--reporting-path %s", options->reporting_path) : 0;
}

struct runner {
    const struct services *services;
    const struct heap_runner_options *options;
    char *profile_id;
    HEAP(View) view;
    int stop_fd;
    bool has_ended;
    uint64_t retained_bytes;
    uint64_t allocated_bytes;
};

/* Each call connects anew, which starts the service if it has gone. */
static int connect_anew(const struct runner *runner, struct rpc_client **ret, struct error *err) {
    int r = services_connect_local(runner->services, "heap", ret, err);
    if (r < 0)
        return r;
    (*ret)->timeout_ms = CALL_TIMEOUT_MS;
    return 0;
}

static int ask_top(const struct runner *runner, const HEAP(TopRequest) * request, page_reader *read,
                   void *context, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = connect_anew(runner, &client, err);
    if (r < 0)
        return r;
    return read_pages(client, kiln_heap_v1_heap_service_top_start, &request->base, read, context,
                      err);
}

/* --- Checks. */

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
    int r = ask_top(runner, &request, add_totals, runner, err);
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
    int64_t most_ms = runner->stop_fd < 0 ? LIVENESS_MS : INT32_MAX;
    for (int64_t left_ns; (left_ns = deadline_ns - clock_monotonic_ns()) > 0;) {
        int64_t left_ms = left_ns / NS_PER_MS + 1;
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
    if (r < 0) {
        feedback_notice(runner->options->feedback, "the heap was not checked: %s",
                        error_text(&err, r));
        return false;
    }
    *ret_bytes = runner->options->measure_allocated_not_retained ? runner->allocated_bytes
                                                                 : runner->retained_bytes;
    return true;
}

/* --- Reports. */

static void append_change(const struct runner *runner, uint64_t bytes, uint64_t reported_bytes,
                          struct buffer *out) {
    buffer_printf(out, "%s %s", quantity_of_bytes(bytes).text,
                  runner->options->measure_allocated_not_retained ? "allocated" : "retained");
    if (reported_bytes > 0)
        buffer_printf(out, ", %+.1f%% since the last report",
                      100 * ((double)bytes / (double)reported_bytes - 1));
    buffer_printf(out, ".\n");
}

static int append_stacks(const struct runner *runner, bool is_brief, struct buffer *out,
                         struct error *err) {
    HEAP(View) view = runner->view;
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    request.profile_id = runner->profile_id;
    request.view = &view;
    view.depth = is_brief ? BRIEF_DEPTH : 0;
    request.limit = is_brief ? BRIEF_STACKS : WRITTEN_STACKS;
    request.process_limit = is_brief ? BRIEF_PROCESSES : WRITTEN_PROCESSES;
    AUTO(memory) char *text = NULL;
    size_t size = 0;
    struct top_printer printer = {open_memstream(&text, &size), .measure = view.measure};
    if (!printer.out)
        return -ENOMEM;
    int r = ask_top(runner, &request, print_top_page, &printer, err);
    fclose(printer.out);
    if (r < 0)
        return r;
    return buffer_sink(out, (struct span){text, size});
}

static int write_flame_graph(const struct runner *runner, const char *path, struct error *err) {
    HEAP(View) view = runner->view;
    HEAP(ExportRequest) request = HEAP_INIT(EXPORT_REQUEST);
    request.profile_id = runner->profile_id;
    request.view = &view;
    request.format = HEAP_ENUM(EXPORT_FORMAT, SVG);
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = connect_anew(runner, &client, err);
    if (r < 0)
        return r;
    AUTO(export_file) struct export_file file = {path, -1};
    return heap_export_profile(client, &request, &file, err);
}

/* `text` has the first line. Gives the text file's path in PATH_MAX bytes. */
static int write_files(const struct runner *runner, struct buffer *text, char *ret_path,
                       struct error *err) {
    const char *dir = runner->options->reporting_path;
    struct report_name name = report_name_of(clock_read_ns(CLOCK_REALTIME), runner->retained_bytes);
    char graph_path[PATH_MAX];
    if (path_format(ret_path, "%s/%s.txt", dir, name.text) < 0 ||
        path_format(graph_path, "%s/%s.svg", dir, name.text) < 0)
        return -ENAMETOOLONG;
    directory_create(AT_FDCWD, dir, 0777);
    int r = append_stacks(runner, false, text, err);
    if (r < 0)
        return r;
    AUTO(export_file) struct export_file file = {ret_path, -1};
    r = export_file_write(&file, buffer_span(text), err);
    if (r < 0)
        return r;
    return runner->options->gen_flamegraphs ? write_flame_graph(runner, graph_path, err) : 0;
}

/* The brief text is a report too, so one that has no file counts all the same. */
static bool report(void *context, uint64_t bytes, uint64_t reported_bytes) {
    const struct runner *runner = context;
    struct error err = {0};
    AUTO(buffer) struct buffer brief = {0};
    append_change(runner, bytes, reported_bytes, &brief);
    int r = append_stacks(runner, true, &brief, &err);
    if (r < 0) {
        feedback_notice(runner->options->feedback, "no heap report: %s", error_text(&err, r));
        return false;
    }
    AUTO(buffer) struct buffer whole = {0};
    append_change(runner, bytes, reported_bytes, &whole);
    char path[PATH_MAX];
    r = write_files(runner, &whole, path, &err);
    runner->options->on_report(&(struct heap_report){
        .text = buffer_span(&brief),
        .path = path,
        .file_error = r < 0 ? error_text(&err, r) : NULL,
    });
    return true;
}

/* --- The whole. */

void heap_runner_run(const struct services *services, const struct heap_runner_options *options,
                     struct heap_runner_target target) {
    struct runner runner = {services, options, (char *)target.profile_id, HEAP_INIT(VIEW),
                            .stop_fd = target.stop_fd};
    bool is_allocated = options->measure_allocated_not_retained;
    runner.view.pid = target.pid;
    /* What a process that has ended retained is gone; what it allocated still counts. */
    runner.view.only_running = !is_allocated;
    runner.view.measure =
        is_allocated ? HEAP_ENUM(MEASURE, ALLOCATED) : HEAP_ENUM(MEASURE, RETAINED);
    runner.view.expand_frames = options->expand_frames;
    trigger_run(&(struct trigger){options->check_interval_secs * NS_PER_SECOND,
                                  options->report_pct_change_trigger, &runner, now_ns, wait_until,
                                  measure, report});
}

static int take_live_id(void *id, const void *page, struct error *err) {
    const HEAP(Profile) *found = ((const HEAP(TopResponse) *)page)->profile;
    if (!found)
        return 0;
    if (!found->is_live)
        return error_set(err, -EBADFD, "profile %s has ended; see `kiln heap top`", found->id);
    snprintf(id, sizeof(struct time_id), "%s", found->id);
    return 0;
}

/* Returns -EBADFD if it has ended. */
static int find_live_profile(const struct services *services, const char *profile,
                             struct time_id *ret, struct error *err) {
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    request.profile_id = (char *)profile;
    request.only_totals = true;
    request.process_limit = 1;
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = services_connect_local(services, "heap", &client, err);
    if (r < 0)
        return r;
    return read_pages(client, kiln_heap_v1_heap_service_top_start, &request.base, take_live_id, ret,
                      err);
}

int heap_runner_attach(const struct services *services, const struct heap_runner_options *options,
                       const char *profile, uint32_t pid, struct error *err) {
    AUTO(fd) int process_fd = pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    /* A program that started its own runner may have ended already. */
    if (pid && process_fd < 0 && errno == ESRCH)
        return 0;
    int r = heap_runner_prepare(options, err);
    if (r < 0)
        return r;
    struct time_id id = {""};
    r = find_live_profile(services, profile, &id, err);
    if (r == -EBADFD && pid)
        return 0;
    if (r < 0)
        return r;
    heap_runner_run(services, options, (struct heap_runner_target){id.text, pid, process_fd});
    return 0;
}
