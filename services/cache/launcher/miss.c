#include "services/cache/launcher/miss.h"

#include <stdio.h>
#include <sys/wait.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/executor/local_executor.h"
#include "services/cache/executor/stream.h"
#include "services/cache/launcher/nesting.h"
#include "services/cache/launcher/notice.h"
#include "services/cache/launcher/rerun.h"
#include "services/cache/observer/recorder.h"
#include "services/cache/observer/step_link.h"

void miss_describe(struct launch *launch) {
    checkout_find_files(&launch->command, &launch->checkout);
    launch->miss.tool = path_basename(launch->executable.argv[0]);
    launch->miss.source = launch->checkout.source;
    launch->miss.output = launch->checkout.output;
}

/* Not into a log or a pipe, where it would pass for the step's own text. */
static void tell_why_step_is_uncached(const struct launch *launch) {
    enum reason reason = launch->miss.cause.reason;
    if (!launch->step.is_declared || launch->command_log.directory || nesting_get() ||
        launch->miss.cause.kind != CAUSE_UNCACHEABLE || reason == REASON_FAILED ||
        reason == REASON_INTERRUPTED || reason == REASON_READ_ONLY || !isatty(STDERR_FILENO))
        return;
    AUTO(buffer) struct buffer text = {0};
    cause_describe(&launch->miss.cause, &text);
    if (!text.failed)
        dprintf(STDERR_FILENO, "kiln: this step is %s\n", (const char *)text.data);
}

void miss_count_uncached(struct launch *launch, enum reason reason, const char *culprit) {
    if (reason == REASON_CANNOT_OBSERVE && !(launch->step.is_declared && culprit && *culprit))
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
    if (launch->step.is_declared)
        return;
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
    step_resume_build(&launch->step, &launch->executable);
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
    miss_count_uncached(launch, reason, culprit);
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
        .step = launch->step.is_declared ? &launch->step.options : NULL,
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

void miss_begin(struct launch *launch, struct signal_state *signals) {
    if (stream_is_broken(STDOUT_FILENO) || stream_is_broken(STDERR_FILENO))
        miss_run_uncached(launch, REASON_STANDARD_STREAM, UNWRITABLE_STREAM);
    if (launch->step.is_declared &&
        step_prepare_run(&launch->step, launch->daemon.dir, launch->command_log.directory) < 0)
        miss_run_uncached(launch, REASON_STORE_FAILED, NULL);
    if (launch->step.is_declared && step_was_hindered(&launch->context, launch->daemon.dir))
        miss_run_uncached(launch, REASON_CANNOT_OBSERVE, "it has failed under observation");
    /* They stay held to the end: once the tool has exited, no signal changes its status. */
    signals_hold(signals);
}

/* A step goes on after many a run that is not stored, such as a probe that fails. */
static void account_to_step(const struct launch *launch, const struct execution *run) {
    /* It has done nothing yet, and the step around it sees its second run. */
    if (run->retry_bare && launch->step.is_declared && run->reason != REASON_CANNOT_OBSERVE)
        return;
    if (run->observation.size == 0)
        nesting_give_up(run->observer_reason ?: REASON_CANNOT_OBSERVE, run->culprit);
    else if (run->has_crashed && run->wait_status != 0)
        nesting_give_up(REASON_FAILED, launch->miss.tool);
    else if (run->reason == REASON_INTERRUPTED || run->reason == REASON_LEFT_PROCESS)
        nesting_give_up(run->reason, launch->miss.tool);
    else
        nesting_account(buffer_span(&run->observation), (struct span){0}, launch->context.umask);
}

/* Returns a negative errno if the tool has not run. */
static int execute(struct launch *launch, const struct signal_state *signals, bool is_muted,
                   struct observed_run *run) {
    start_profiler(launch);
    struct recorder_options options = recorder_options_of(launch);
    /* A step's observer watches its outputs by itself. */
    if (!launch->step.is_declared)
        launch->run_id = (uint64_t)clock_monotonic_ns() << 22 | (uint64_t)getpid();
    run->start_ns = real_disk.now_ns();
    struct executor_action action = action_of(launch, signals);
    action.recording = &options;
    action.is_muted = is_muted;
    action.before_exec = before_observed_exec;
    step_link_tell(STEP_RUN_BEGINS);
    int r = launch->executor->run(launch->executor, &action, &run->execution);
    if (r == 0)
        account_to_step(launch, &run->execution);
    step_link_tell(STEP_RUN_ENDS);
    profiler_finish(&launch->profiler);
    return r;
}

/* A second run would repeat what the first has done, or miss the input that it has taken. */
static _Noreturn void end_hindered_step(struct launch *launch, const struct execution *run) {
    step_note_hindrance(&launch->context, launch->daemon.dir);
    dprintf(STDERR_FILENO,
            "kiln: %s has failed under observation (%s), and cannot be taken back. Run it again, "
            "and Kiln will not observe it.\n",
            launch->executable.argv[0], run->culprit);
    int status = WIFEXITED(run->wait_status) ? WEXITSTATUS(run->wait_status) : EXIT_FAILURE;
    command_log_add_run(&launch->command_log, (struct logged_run){&launch->miss.cause, status << 8,
                                                                  .usage = &run->usage});
    _exit(status);
}

static _Noreturn void start_again(struct launch *launch, const struct execution *run,
                                  const struct signal_state *signals) {
    bool is_step = launch->step.is_declared;
    miss_count_uncached(launch, is_step ? run->reason : REASON_CANNOT_OBSERVE, run->culprit);
    bool is_clean = !is_step || step_undo(&launch->step) == 0;
    step_remove_files(&launch->step);
    if (!is_clean && (*run->culprit || run->reason != REASON_CANNOT_OBSERVE))
        end_hindered_step(launch, run);
    tell_why_step_is_uncached(launch);
    /* The user would have to do the same. */
    if (run->has_lasting_effects) {
        step_note_hindrance(&launch->context, launch->daemon.dir);
        dprintf(STDERR_FILENO,
                "kiln: %s cannot be observed further, and starts again. What it has sent "
                "elsewhere will be sent a second time.\n",
                launch->executable.argv[0]);
    }
    rerun_unobserved(launch, run, signals);
}

void miss_observe(struct launch *launch, const struct signal_state *signals, bool is_muted,
                  struct observed_run *run) {
    struct execution *execution = &run->execution;
    if (execute(launch, signals, is_muted, run) < 0) {
        signals_restore(signals);
        miss_run_uncached(launch, REASON_CANNOT_OBSERVE, NULL);
    }
    if (execution->retry_bare)
        start_again(launch, execution, signals);
    launch->miss.duration_ns = execution->wall_ns;
    if (!execution->reason && !standard_input_was_intact(&launch->context.input, &run->reads_input))
        execution->reason = REASON_STANDARD_STREAM;
    if (!execution->reason && execution->wait_status != 0 && launch->context.has_tight_limit)
        execution->reason = REASON_FAILED;
}

int miss_conclude(struct launch *launch, const struct signal_state *signals,
                  const struct observed_run *run, bool stores) {
    const struct execution *execution = &run->execution;
    bool has_lost_text = execution->streams[0].error || execution->streams[1].error;
    bool has_files =
        stores && !has_lost_text && store(launch, execution, run->start_ns, run->reads_input);
    step_remove_files(&launch->step);
    rerun_if_text_was_lost(launch, execution, signals);
    enum reason reason = launch->miss.cause.reason;
    if (reason == REASON_INPUT_CHANGED || reason == REASON_OUTPUT_CHANGED || reason == REASON_TIME)
        nesting_give_up(reason, launch->miss.cause.subject);
    tell_why_step_is_uncached(launch);
    command_log_add_run(&launch->command_log,
                        (struct logged_run){&launch->miss.cause, execution->wait_status,
                                            &execution->usage, .has_files = has_files});
    return status_or_die(execution->wait_status);
}

int miss_run_and_store(struct launch *launch) {
    struct signal_state signals;
    miss_begin(launch, &signals);
    struct observed_run run = {0};
    miss_observe(launch, &signals, false, &run);
    if (run.execution.reason)
        miss_count_uncached(launch, run.execution.reason, run.execution.culprit);
    int status = miss_conclude(launch, &signals, &run, !run.execution.reason);
    execution_cleanup(&run.execution);
    return status;
}
