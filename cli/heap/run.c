/* kiln heap run, attach and report. */
#include <inttypes.h>

#include "cli/feedback.h"
#include "cli/heap/client.h"
#include "cli/wrapped_command.h"
#include "libs/base/file.h"
#include "libs/base/process.h"
#include "libs/heap_client/profiling.h"

enum {
    DEFAULT_ATTACH_SECS = 30,
    SUMMARY_DEPTH = 12,
    SUMMARY_ROWS = 5,
};

/* In one write, which no output of the command can come between. */
static void print_report(const struct heap_report *report) {
    AUTO(buffer) struct buffer out = {0};
    buffer_printf(&out, "kiln: heap report: ");
    buffer_sink(&out, report->text);
    if (report->file_error)
        buffer_printf(&out, "kiln: the report's files are not whole: %s\n", report->file_error);
    else
        buffer_printf(&out, "kiln: more is in %s\n", report->path);
    fd_write_all(STDERR_FILENO, buffer_span(&out));
}

static bool is_quiet;
static uint32_t seed;
static struct heap_profiling_options settings = {
    .sampling.sample_bytes = DEFAULT_SAMPLE_BYTES,
    .runner.check_interval_secs = 300,
    .runner.report_pct_change_trigger = 10,
    .runner.reporting_path = ".",
    .runner.on_report = print_report,
    .runner.feedback = &stderr_feedback,
    .duration_secs = DEFAULT_ATTACH_SECS,
};

static int print_troubles(void *context, const void *page, struct error *err) {
    const HEAP(TopResponse) *response = page;
    uint32_t *shown_count = context;
    for (size_t i = 0; i < response->n_processes; i++) {
        const HEAP(Process) *process = response->processes[i];
        bool is_unseen = process->coverage != HEAP_ENUM(COVERAGE, FULL) && process->n_warnings > 0;
        bool is_killed = process->state == HEAP_ENUM(STATE, KILLED);
        if ((!is_unseen && !is_killed && process->n_refused_stacks == 0) ||
            ++*shown_count > SUMMARY_ROWS)
            continue;
        fprintf(stderr, "kiln: process %" PRIu32 ", ", process->pid);
        print_short_name(path_basename(process->program), stderr);
        if (is_killed)
            fprintf(stderr, ", was killed with %s retained and %s mapped",
                    quantity_of_bytes(process->retained_bytes).text,
                    quantity_of_bytes(process->mapped_retained_bytes).text);
        fputs(is_unseen ? ": " : "", stderr);
        print_name(is_unseen ? process->warnings[0] : "", stderr);
        fputc('\n', stderr);
        print_refusals(process, stderr);
    }
    return 0;
}

static int print_summary(void *context, struct rpc_client *client, const HEAP(Profile) * profile,
                         struct error *err) {
    const int *wait_status = context;
    /* The probe, or the start of the command, has said why. */
    if (profile->process_count == 0 && *wait_status != 0)
        return 0;
    if (profile->process_count == 0)
        return error_set(err, -ENOENT, "no process was profiled");
    if (is_quiet)
        return 0;
    HEAP(View) view = HEAP_INIT(VIEW);
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    view.depth = SUMMARY_DEPTH;
    view.expand_frames = settings.runner.expand_frames;
    request.profile_id = profile->id;
    request.view = &view;
    request.limit = SUMMARY_ROWS;
    request.only_totals = profile->refused_count == 0;
    int r = profile->refused_count + profile->killed_count + profile->unseen_count == 0
                ? 0
                : read_pages(client, kiln_heap_v1_heap_service_top_start, &request.base,
                             print_troubles, &(uint32_t){0}, err);
    fprintf(stderr, "kiln: heap profile %s has %" PRIu32 " process%s", profile->id,
            profile->process_count, profile->process_count == 1 ? "" : "es");
    if (profile->peak_bytes > 0)
        fprintf(stderr, ", with a peak of %s", quantity_of_bytes(profile->peak_bytes).text);
    fprintf(stderr, "%s; see `kiln heap top`\n",
            profile->is_live ? ", and goes on while any runs" : "");
    return r;
}

static int profile(const struct options *options, struct error *err) {
    if (settings.sampling.sample_bytes == 0 || settings.sampling.sample_bytes > UINT32_MAX)
        return error_set(err, -EINVAL, "--sample-bytes is at least 1, and below 4G");
    int r = heap_runner_prepare(&settings.runner, err);
    if (r < 0)
        return r;
    settings.services = options->services;
    AUTO(heap_profiling) struct heap_profiling *profiling = NULL;
    r = heap_profiling_begin(&settings, &profiling, err);
    if (r < 0)
        return settings.pid ? r : run_bare(settings.command, "a heap profile", error_text(err, r));
    int wait_status;
    r = heap_profiling_run(profiling, &wait_status, err);
    if (r < 0)
        return r;
    /* Nothing from here on changes the command's status. */
    r = heap_profiling_finish(profiling, print_summary, &wait_status, err);
    if (r < 0)
        fprintf(stderr, "kiln: %s\n", error_text(err, r));
    int status = end_like_command(wait_status);
    return settings.pid ? status != 0 || r < 0 : status;
}

static int run(const struct options *options, struct error *err) {
    static char program[PATH_MAX];
    int r = expect_operands(options, 1, SIZE_MAX, "a command after --", err);
    if (r < 0)
        return r;
    settings.sampling.seed = seed;
    if (settings.method == HEAP_METHOD_EBPF &&
        (settings.sampling.max_allocation_bytes || settings.sampling.seed))
        return error_set(
            err, -EINVAL,
            "--max-allocation and --seed do not go with --via ebpf, which only watches");
    if (settings.method == HEAP_METHOD_PRELOAD &&
        (settings.buffer_bytes || settings.wants_single_links))
        return error_set(err, -EINVAL, "--buffer-size and --single-links go with --via ebpf");
    r = process_find_program(*options->operands, program, err);
    if (r < 0) {
        fprintf(stderr, "kiln heap run: %s\n", error_text(err, r));
        return process_status_of_error(r);
    }
    settings.command = options->operands;
    settings.program = program;
    return profile(options, err);
}

static int attach(const struct options *options, struct error *err) {
    static char *const no_command[] = {NULL};
    int r = expect_operands(options, 1, 1, "a process id", err);
    if (r < 0)
        return r;
    char *end;
    const char *text = *options->operands;
    unsigned long id = strtoul(text, &end, 10);
    if (*end || id == 0 || id > INT32_MAX)
        return error_set(err, -EINVAL, "\"%s\" is no process id", text);
    settings.pid = (uint32_t)id;
    settings.method = HEAP_METHOD_EBPF;
    settings.command = no_command;
    return profile(options, err);
}

static int report(const struct options *options, struct error *err) {
    char *profile_id;
    int r = find_profile_operand(options, &profile_id, err);
    if (r < 0)
        return r;
    return heap_runner_attach(&options->services, &settings.runner, profile_id, settings.pid, err);
}

static const struct flag runner_flags[] = {
    {"check-interval-secs", FLAG_NUMBER, &settings.runner.check_interval_secs, "N",
     "Compare the retained bytes with those of the last report this often. Default: 300."},
    {"report-pct-change-trigger", FLAG_NUMBER, &settings.runner.report_pct_change_trigger, "N",
     "Report if they differ by more than this percentage. Default: 10."},
    {"reporting-path", FLAG_TEXT, &settings.runner.reporting_path, "DIR",
     "For the reports; it is created if need be. Default: the current directory."},
    {"expand-frames", FLAG_SWITCH, &settings.runner.expand_frames, NULL,
     "Reports show inlined calls, files and lines."},
    {"gen-flamegraphs", FLAG_SWITCH, &settings.runner.gen_flamegraphs, NULL,
     "Write an SVG beside each report."},
    {"measure-allocated-not-retained", FLAG_SWITCH, &settings.runner.measure_allocated_not_retained,
     NULL, "Compare and rank by all bytes that were ever allocated."},
    {0},
};

static const struct flag common_flags[] = {
    {"sample-bytes", FLAG_SIZE, &settings.sampling.sample_bytes, "SIZE",
     "The mean distance between samples; 1 takes every allocation. Default: 512K."},
    {"max-ledger-size", FLAG_SIZE, &settings.sampling.max_ledger_bytes, "SIZE",
     "For each process's stacks, up to 4G. Default: 7M, and 1G with --sample-bytes up to 64K."},
    {"buffer-size", FLAG_SIZE, &settings.buffer_bytes, "SIZE",
     "ebpf: raise it if events are lost. Default: 64M, and 256M with --sample-bytes up to 4K."},
    {"single-links", FLAG_SWITCH, &settings.wants_single_links, NULL,
     "ebpf: attach each probe by itself, as on kernels before 6.10."},
    {"quiet", FLAG_SWITCH, &is_quiet, NULL, "Say nothing of the profile at its end."},
    {"", FLAG_TABLE, (void *)runner_flags, NULL, NULL},
    {0},
};

static const struct flag run_flags[] = {
    {"via", FLAG_CHOICE, &settings.method, "preload|ebpf",
     "ebpf also sees static programs and their own allocators, at a far higher cost. Default: "
     "preload."},
    {"max-allocation", FLAG_SIZE, &settings.sampling.max_allocation_bytes, "SIZE",
     "Log the stack of any larger allocation, and make it fail."},
    {"seed", FLAG_NUMBER, &seed, "N", "Draw the same samples each time."},
    {"", FLAG_TABLE, (void *)common_flags, NULL, NULL},
    {0},
};

static const struct flag attach_flags[] = {
    {"duration-secs", FLAG_NUMBER, &settings.duration_secs, "N",
     "Stop after this long; 0 for when the process ends, or at Ctrl-C. Default: 30."},
    {"", FLAG_TABLE, (void *)common_flags, NULL, NULL},
    {0},
};

static const struct flag report_flags[] = {
    {"pid", FLAG_NUMBER, &settings.pid, "PID", "Only this process, and until it ends."},
    {"", FLAG_TABLE, (void *)runner_flags, NULL, NULL},
    {0},
};

const struct command heap_run_commands[] = {
    {"heap run", "Run a command, and profile the allocations of all its processes.", false, run,
     "  kiln heap run -- COMMAND...\n\nIt exits with the command's status, and names the profile "
     "on stderr.\n\n"
     "  kiln heap run -- make -j8 && kiln heap top --by peak\n"
     "  kiln heap run --check-interval-secs 60 --gen-flamegraphs -- ./server",
     run_flags},
    {"heap attach", "Profile the allocations of a running process for a while, with eBPF.", false,
     attach,
     "  kiln heap attach PID\n\nIt needs root, or CAP_BPF and CAP_PERFMON.\n\n"
     "  kiln heap attach 4711 --duration-secs 10 && kiln heap top",
     attach_flags},
    {"heap report", "Report on a live profile whenever it has grown or shrunk, as `heap run` does.",
     false, report,
     "  kiln heap report [PROFILE]\n\nFor a program that was started with the library by other "
     "means.",
     report_flags},
    {0},
};
