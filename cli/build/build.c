/* kiln build */
#include "cli/build/job_summary.h"
#include "cli/build/report.h"
#include "cli/build/status_line.h"
#include "cli/cache.h"
#include "cli/feedback.h"
#include "cli/gateway.h"
#include "cli/wrapped_command.h"
#include "libs/base/process.h"
#include "libs/build_supervisor/supervisor.h"
#include "libs/local/local.h"

static struct build_options settings = {.feedback = &stderr_feedback};
static bool is_quiet;

static void flush_uploads(const struct build *build) {
    if (!getenv("KILN_REMOTE") || !local_is_running(build_kiln_dir(build), "cache"))
        return;
    struct error err = {0};
    int r = flush_cache(&(struct options){.services = settings.services}, &err);
    if (r < 0)
        fprintf(stderr, "kiln: the uploads were not flushed: %s\n", error_text(&err, r));
}

/* Returns memory from malloc, or NULL. */
static char *make_report(const struct options *options, const char *run_id, uint32_t limit) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    struct error err = {0};
    int r = report_print(options, run_id, limit, out, &err);
    if (r < 0)
        fprintf(out, "kiln: no report of run %s: %s\n", run_id, error_text(&err, r));
    if (!options->json)
        print_link(options, "builds", run_id, out);
    fclose(out);
    return text;
}

/* In one piece, and with few writes. */
static void print_report(const struct options *options, const char *run_id) {
    AUTO(memory) char *text = make_report(options, run_id, options->json ? 0 : BRIEF_ROWS);
    if (text)
        fputs(text, stderr);
}

static void add_to_job_summary(struct options options, const char *run_id) {
    const char *path = job_summary_path();
    if (!path)
        return;
    options.json = false;
    AUTO(memory) char *text = make_report(&options, run_id, DEFAULT_ROWS);
    struct error err = {0};
    int r = text ? job_summary_append(path, settings.command, text, &err) : -ENOMEM;
    if (r < 0)
        fprintf(stderr, "kiln: the report was not added to the job's summary, %s: %s\n", path,
                error_text(&err, r));
}

/* Nothing here changes the exit status. */
static void store_and_report(struct build *build, struct options options) {
    AUTO(rpc_message) TRACE(ImportResponse) *result = NULL;
    struct error err = {0};
    int r = build_store(build, &result, &err);
    if (r < 0) {
        fprintf(stderr, "kiln: the build is not stored yet, and a later one will try again: %s\n",
                error_text(&err, r));
        return;
    }
    options.services = build_services(build);
    if (is_quiet)
        return;
    /* First, so that a warning does not follow the JSON. */
    add_to_job_summary(options, result->run->id);
    print_report(&options, result->run->id);
}

/* A write of this program's own is only to fail: past `ulimit -f`, or to a closed pipe. */
static sigset_t write_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    sigaddset(&set, SIGPIPE);
    return set;
}

static int build_without_kiln(const char *reason, const sigset_t *mask) {
    fprintf(stderr, "kiln: building without Kiln: %s\n", reason);
    sigset_t writes = write_signals();
    while (sigtimedwait(&writes, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(*settings.command, settings.command);
    int r = negative_errno();
    fprintf(stderr, "kiln build: run %s: %s\n", *settings.command, strerror(-r));
    return process_status_of_error(r);
}

static int run_build(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, SIZE_MAX, "a command after --", err);
    if (r < 0)
        return r;
    char path[PATH_MAX];
    r = process_find_program(*options->operands, path, err);
    if (r < 0) {
        fprintf(stderr, "kiln build: %s\n", error_text(err, r));
        return process_status_of_error(r);
    }
    settings.services = options->services;
    settings.command = options->operands;
    if (!is_quiet && status_line_is_possible()) {
        settings.show_progress = status_line_show;
        settings.hide_progress = status_line_hide;
    }
    AUTO(build) struct build *build = NULL;
    r = build_new(&settings, &build, err);
    if (r < 0)
        return r;
    sigset_t writes = write_signals(), original;
    sigprocmask(SIG_BLOCK, &writes, &original);
    int wait_status;
    r = build_run(build, &original, &wait_status, err);
    if (r < 0)
        return build_without_kiln(error_text(err, r), &original);
    flush_uploads(build);
    store_and_report(build, *options);
    return end_like_command(wait_status);
}

static const struct flag flags[] = {
    {"profile", FLAG_SWITCH, &settings.is_profiled, NULL,
     "Have clang and rustc profile each compile that runs."},
    {"heap", FLAG_SWITCH, &settings.has_heap, NULL,
     "Profile the allocations of each tool that runs."},
    {"label", FLAG_LIST, &settings.labels, "KEY=VALUE",
     "Label the run, beside its commit, branch and CI job. May be repeated."},
    {"memory", FLAG_SIZE, &settings.memory_bytes, "SIZE",
     "What the build may use, for advice. Default: what is available at its start."},
    {"quiet", FLAG_SWITCH, &is_quiet, NULL, "Show no progress and no report."},
    {0},
};

const struct command build_commands[] = {
    {"build", "Run a build through the cache, and tell why it is slow and what to change.", true,
     run_build,
     "  kiln build [--profile] [--heap] -- COMMAND...\n\n"
     "It exits with the command's status. The report, also as JSON, goes to stderr.\n"
     "It is also appended to the file that GITHUB_STEP_SUMMARY names.\n\n"
     "  kiln build -- make -j8\n"
     "  kiln build --profile -- cargo build",
     flags},
    {0},
};
