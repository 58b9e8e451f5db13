#include "services/cache/launcher/rerun.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "services/cache/launcher/deliver.h"
#include "services/cache/launcher/stream.h"

static _Noreturn void end_for(const struct launch *launch, struct cause cause, int wait_status,
                              const struct rusage *usage) {
    logbook_add_run(&launch->logbook, (struct ending){&cause, wait_status, .usage = usage});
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

/* Returns only if the tool has not run. */
static void repeat(const struct launch *launch, const struct result *result,
                   const struct stream_fate *streams, const struct signal_state *signals) {
    if (edits_a_file(result))
        return;
    outputs_remove(result->outputs, result->output_count);
    AUTO(run) struct run run;
    if (run_tool_again(&launch->executable, &launch->heap, &launch->context, streams, signals,
                       &run) < 0)
        end(launch, EXIT_FAILURE << 8, &run.usage);
    end(launch, run.wait_status, &run.usage);
}

/* What most tools would have ended with. */
static int likely_status(const struct launch *launch, const struct stream_fate *streams) {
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
                     const struct stream_fate *streams) {
    struct signal_state signals;
    signals_hold(&signals);
    repeat(launch, result, streams, &signals);
    end(launch, likely_status(launch, streams), &(struct rusage){0});
}

static void find_fates(const struct run *run, struct stream_fate *streams) {
    for (int i = 0; i < STREAM_COUNT; i++) {
        const struct capture *capture = &run->captures[i];
        size_t size = capture->is_held ? capture->passed_bytes : capture->text.size;
        streams[i] = (struct stream_fate){{capture->text.data, size}, capture->error};
    }
}

void rerun_unobserved(struct launch *launch, const struct run *run,
                      const struct signal_state *signals) {
    struct stream_fate streams[STREAM_COUNT];
    find_fates(run, streams);
    struct run again;
    int r = run_tool_again(&launch->executable, &launch->heap, &launch->context, streams, signals,
                           &again);
    end_for(launch, launch->miss.cause, r < 0 ? run->wait_status : again.wait_status, &again.usage);
}

void rerun_if_text_was_lost(struct launch *launch, struct run *run,
                            const struct signal_state *signals) {
    struct stream_fate streams[STREAM_COUNT];
    find_fates(run, streams);
    if (!streams[0].error && !streams[1].error)
        return;

    static struct output outputs[MAX_OUTPUTS];
    AUTO(arena) struct arena arena = {0};
    struct input_set inputs;
    struct result result = {0};
    struct cursor in = cursor_over(buffer_span(&run->observation));
    input_set_decode(&in, &arena, &inputs);
    result_decode(&in, outputs, &result);
    if (run->is_repeatable && !in.failed)
        repeat(launch, &result, streams, signals);
    capture_release(&run->captures[1]);
    end(launch, run->wait_status ?: likely_status(launch, streams), &run->usage);
}
