#include "services/cache/launcher/miss.h"

#include <sys/wait.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/executor/local_executor.h"
#include "services/cache/executor/stream.h"
#include "services/cache/launcher/notice.h"
#include "services/cache/launcher/rerun.h"
#include "services/cache/observer/recorder.h"

void miss_describe(struct launch *launch) {
    checkout_find_files(&launch->command, &launch->checkout);
    launch->miss.tool = path_basename(launch->executable.argv[0]);
    launch->miss.source = launch->checkout.source;
    launch->miss.output = launch->checkout.output;
}

static void count_uncached(struct launch *launch, enum reason reason, const char *culprit) {
    if (reason == REASON_CANNOT_OBSERVE)
        notice_once(launch->daemon.dir,
                    "compiling without the cache: the compiler cannot be observed here, which "
                    "takes /proc, ptrace and seccomp, and no other tracer");
    miss_describe(launch);
    launch->miss.cause = cause_of_reason(reason, culprit);
    AUTO(buffer) struct buffer body = {0};
    miss_encode(&launch->miss, &body);
    daemon_tell(&launch->daemon, FRAME_UNCACHED, &body, NULL);
}

static void start_profiler(struct launch *launch) {
    profiler_start(&launch->profiler, launch->command_log.directory, launch->command_log.id,
                   &launch->executable, &launch->command);
}

static int status_or_die(int wait_status) {
    if (WIFSIGNALED(wait_status))
        signals_die_of(WTERMSIG(wait_status));
    return WEXITSTATUS(wait_status);
}

/* The tool, with the flag for a profile if the build has asked for one. */
static struct executor_action action_of(const struct launch *launch,
                                        const struct signal_state *signals) {
    return (struct executor_action){
        .tool = launch->profiler.is_on ? &launch->profiler.tool : &launch->executable,
        .streams = launch->context.streams,
        .has_merged_streams = launch->context.streams_merged,
        .signals = signals,
        .context = launch,
    };
}

static void before_observed_exec(const void *context) {
    const struct launch *launch = context;
    profiler_enter(&launch->profiler);
}

static void before_bare_exec(const void *context) {
    const struct launch *launch = context;
    heap_profile_give_back(&launch->heap, launch->executable.path, launch->executable.argv);
    profiler_enter(&launch->profiler);
}

static _Noreturn void exec_bare_tool(const struct launch *launch) {
    heap_profile_give_back(&launch->heap, launch->executable.path, launch->executable.argv);
    executable_exec(&launch->executable);
}

_Noreturn void miss_run_bare(struct launch *launch, enum reason reason, const char *culprit) {
    if (!launch->command_log.directory)
        exec_bare_tool(launch);
    struct signal_state signals;
    signals_hold(&signals);
    start_profiler(launch);
    struct executor_action action = action_of(launch, &signals);
    action.before_exec = before_bare_exec;
    struct execution run = {0};
    int r = local_executor_run_bare(&action, &run);
    bool was_profiled = launch->profiler.is_on;
    profiler_finish(&launch->profiler);
    if (r < 0) {
        signals_restore(&signals);
        exec_bare_tool(launch);
    }
    struct cause cause = cause_of_reason(reason, culprit);
    command_log_add_run(&launch->command_log, (struct logged_run){&cause, run.wait_status,
                                                                  &run.usage, false, was_profiled});
    _exit(status_or_die(run.wait_status));
}

_Noreturn void miss_run_uncached(struct launch *launch, enum reason reason, const char *culprit) {
    count_uncached(launch, reason, culprit);
    miss_run_bare(launch, reason, culprit);
}

/* Returns whether the daemon has taken it, and leaves the cause as the daemon counted it. */
static bool store(struct launch *launch, const struct execution *run, int64_t start_ns,
                  bool reads_input) {
    struct record record = {
        .search = launch->search,
        .miss = launch->miss,
        .start_ns = start_ns,
        .run_id = launch->run_id,
        .observation = buffer_span(&run->observation),
        .streams = {buffer_span(&run->streams[0].text), buffer_span(&run->streams[1].text)},
        .compiler_exec_ns = run->wall_ns - run->held_ns,
        .include_scan_ns = run->held_ns,
        .elapsed_ns = (uint64_t)(clock_monotonic_ns() - launch->start_ns),
        .may_link = launch->may_link,
        .reads_input = reads_input,
    };
    AUTO(buffer) struct buffer body = {0};
    record_encode(&record, &body);
    struct error err = {0};
    AUTO(buffer) struct buffer answer = {0};
    int r = body.failed
                ? -ENOMEM
                : daemon_ask(&launch->daemon, FRAME_STORE, buffer_span(&body), &answer, &err);
    struct cursor in = cursor_over(buffer_span(&answer));
    if (r >= 0) {
        cause_decode(&in, &launch->miss.cause);
        return true;
    }
    notice_once(launch->daemon.dir, "compiling without the cache: %s", error_text(&err, r));
    launch->miss.cause = cause_of_reason(REASON_STORE_FAILED, NULL);
    return false;
}

/* These run in the observer, with the launch for their context. */

static void unshare_file(void *context, const char *path) {
    AUTO(buffer) struct buffer body = {0};
    AUTO(buffer) struct buffer answer = {0};
    buffer_put_string(&body, path);
    daemon_ask_if_running(&((struct launch *)context)->daemon, FRAME_UNSHARE, buffer_span(&body),
                          &answer);
}

static int watch_output(void *context, const char *path, bool is_renamed) {
    struct launch *launch = context;
    AUTO(buffer) struct buffer body = {0};
    AUTO(buffer) struct buffer answer = {0};
    buffer_put_number(&body, launch->run_id);
    buffer_put_string(&body, path);
    buffer_put_number(&body, is_renamed);
    int r = daemon_ask_if_running(&launch->daemon, FRAME_WATCH, buffer_span(&body), &answer);
    if (r < 0)
        return r;
    return r == FRAME_DONE ? 0 : -EIO;
}

static int digest_file(void *context, const char *path, const struct stamp *stamp,
                       struct digest *ret) {
    AUTO(buffer) struct buffer body = {0};
    AUTO(buffer) struct buffer answer = {0};
    buffer_put_string(&body, path);
    stamp_encode(stamp, &body);
    if (daemon_ask_if_running(&((struct launch *)context)->daemon, FRAME_DIGEST, buffer_span(&body),
                              &answer) != FRAME_DONE ||
        answer.size != sizeof(*ret))
        return -EIO;
    memcpy(ret, answer.data, sizeof(*ret));
    return 0;
}

static struct recorder_options recorder_options_of(struct launch *launch) {
    const struct command *command = &launch->command;
    const struct profiler *profiler = &launch->profiler;
    return (struct recorder_options){
        .disk = &real_disk,
        .directory = launch->context.directory,
        .source = command->source,
        .has_keyed_input = launch->context.input.is_keyed,
        .depfile = command->depfile,
        .archive = command->rules->edits_output ? command->output : NULL,
        .roots = launch->search.roots,
        .temporary_directory = getenv("TMPDIR"),
        .profile_flag = profiler->is_on ? profiler->flag : NULL,
        .profile_path = profiler->file,
        .profile_library = profiler->library,
        .heap = &launch->heap,
        .unshare = unshare_file,
        .digest = digest_file,
        .watch = watch_output,
        .context = launch,
    };
}

int miss_run_and_store(struct launch *launch) {
    if (stream_is_broken(STDOUT_FILENO) || stream_is_broken(STDERR_FILENO))
        miss_run_uncached(launch, REASON_STANDARD_STREAM, UNWRITABLE_STREAM);
    /* They stay held to the end: once the tool has exited, no signal changes its status. */
    struct signal_state signals;
    signals_hold(&signals);
    start_profiler(launch);
    struct recorder_options options = recorder_options_of(launch);
    launch->run_id = (uint64_t)clock_monotonic_ns() << 22 | (uint64_t)getpid();
    int64_t start_ns = real_disk.now_ns();
    struct executor_action action = action_of(launch, &signals);
    action.recording = &options;
    action.before_exec = before_observed_exec;
    AUTO(execution) struct execution run = {0};
    int r = launch->executor->run(launch->executor, &action, &run);
    profiler_finish(&launch->profiler);
    if (r < 0) {
        signals_restore(&signals);
        miss_run_uncached(launch, REASON_CANNOT_OBSERVE, NULL);
    }
    if (run.retry_bare) {
        count_uncached(launch, REASON_CANNOT_OBSERVE, NULL);
        rerun_unobserved(launch, &run, &signals);
    }
    launch->miss.duration_ns = run.wall_ns;
    bool reads_input = false;
    if (!run.reason && !standard_input_was_intact(&launch->context.input, &reads_input))
        run.reason = REASON_STANDARD_STREAM;
    if (!run.reason && run.wait_status != 0 && launch->context.has_tight_limit)
        run.reason = REASON_FAILED;
    if (run.reason)
        count_uncached(launch, run.reason, run.culprit);
    rerun_if_text_was_lost(launch, &run, &signals);
    bool has_files = !run.reason && store(launch, &run, start_ns, reads_input);
    command_log_add_run(&launch->command_log,
                        (struct logged_run){&launch->miss.cause, run.wait_status, &run.usage,
                                            .has_files = has_files});
    return status_or_die(run.wait_status);
}
