#include "services/cache/launcher/rerun.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/executor/local_executor.h"
#include "services/cache/launcher/deliver.h"

static _Noreturn void end_for(const struct launch *launch, struct cause cause, int wait_status,
                              const struct rusage *usage) {
    command_log_add_run(&launch->command_log,
                        (struct logged_run){&cause, wait_status, .usage = usage});
    if (WIFSIGNALED(wait_status))
        signals_die_of(WTERMSIG(wait_status));
    _exit(WEXITSTATUS(wait_status));
}

static _Noreturn void end(const struct launch *launch, int wait_status,
                          const struct rusage *usage) {
    end_for(launch, cause_of_reason(REASON_STANDARD_STREAM, UNWRITABLE_STREAM), wait_status, usage);
}

static bool edits_a_file(const struct result *result) {
    for (size_t i = 0; i < result->output_count; i++)
        if (output_is_cumulative(&result->outputs[i]))
            return true;
    return false;
}

static void before_exec(const void *context) {
    const struct launch *launch = context;
    heap_profile_give_back(&launch->heap, launch->executable.path, launch->executable.argv);
    if (standard_input_lend_copy(&launch->context.input) < 0)
        _exit(EXIT_FAILURE);
    step_resume_build(&launch->step, &launch->executable);
}

static int run_again(const struct launch *launch, const struct stream_outcome *streams,
                     const struct signal_state *signals, struct execution *run) {
    struct executor_action action = {
        .tool = &launch->executable,
        .streams = launch->context.streams,
        .has_merged_streams = launch->context.streams_merged,
        .signals = signals,
        .before_exec = before_exec,
        .context = launch,
    };
    return local_executor_run_again(&action, streams, run);
}

/* Returns only if the tool has not run. */
static void repeat(const struct launch *launch, const struct result *result,
                   const struct stream_outcome *streams, const struct signal_state *signals) {
    if (edits_a_file(result) || launch->step.is_declared)
        return;
    outputs_remove(result->outputs, result->output_count);
    struct execution run = {0};
    if (run_again(launch, streams, signals, &run) < 0)
        end(launch, EXIT_FAILURE << 8, &run.usage);
    end(launch, run.wait_status, &run.usage);
}

/* What most tools would have ended with. */
static int likely_status(const struct launch *launch, const struct stream_outcome *streams) {
    int stdout_error = streams[launch->context.streams_merged ? 1 : 0].error;
    if (streams[0].error == -EPIPE || streams[1].error == -EPIPE)
        return SIGPIPE;
    if (!stdout_error)
        return 0;
    dprintf(STDERR_FILENO, "kiln: cannot write the standard output of %s: %s\n",
            launch->executable.argv[0], strerror(-stdout_error));
    return EXIT_FAILURE << 8;
}

void rerun_after_hit(struct launch *launch, const struct result *result,
                     const struct stream_outcome *streams) {
    struct signal_state signals;
    signals_hold(&signals);
    repeat(launch, result, streams, &signals);
    end(launch, likely_status(launch, streams) ?: result->exit_status << 8, &(struct rusage){0});
}

/* A step may need the real stream. A terminal can show its text twice, and a file that has got no
 * other text can be cut back. */
static bool start_over(const struct launch *launch, const struct execution *run, int fd) {
    if (isatty(fd))
        return true;
    struct stat status;
    off_t start = launch->step.options.streams[fd - 1].offset;
    bool is_wanted = strcmp(run->culprit, NEEDS_FILE_FOR_STREAM) == 0 ||
                     (fd == STDOUT_FILENO && !launch->context.streams_merged);
    return is_wanted && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size == start + (off_t)run->streams[fd - 1].passed_bytes &&
           ftruncate(fd, start) == 0 && lseek(fd, start, SEEK_SET) == start;
}

void rerun_unobserved(struct launch *launch, const struct execution *run,
                      const struct signal_state *signals) {
    struct stream_outcome streams[STREAM_COUNT] = {run->streams[0], run->streams[1]};
    for (int i = 0; i < STREAM_COUNT && launch->step.is_declared; i++)
        if (streams[i].passed_bytes > 0 && start_over(launch, run, i + 1))
            streams[i].passed_bytes = 0;
    struct execution again = {0};
    int r = run_again(launch, streams, signals, &again);
    end_for(launch, launch->miss.cause, r < 0 ? run->wait_status : again.wait_status, &again.usage);
}

static void write_held_text(int fd, const struct stream_outcome *stream) {
    if (!stream->error && stream->passed_bytes < stream->text.size)
        fd_write_all(fd, (struct span){stream->text.data + stream->passed_bytes,
                                       stream->text.size - stream->passed_bytes});
}

void rerun_if_text_was_lost(struct launch *launch, const struct execution *run,
                            const struct signal_state *signals) {
    const struct stream_outcome *streams = run->streams;
    if (!streams[0].error && !streams[1].error)
        return;

    static struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    if (run->is_repeatable && execution_decode_result(run, outputs, &result))
        repeat(launch, &result, streams, signals);
    write_held_text(STDERR_FILENO, &streams[1]);
    end(launch, run->wait_status ?: likely_status(launch, streams), &run->usage);
}
