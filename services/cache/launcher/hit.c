#include "services/cache/launcher/hit.h"

#include <stdio.h>

#include "libs/base/clock.h"
#include "services/cache/executor/stream.h"
#include "services/cache/launcher/audit.h"
#include "services/cache/launcher/deliver.h"
#include "services/cache/launcher/nesting.h"
#include "services/cache/launcher/rerun.h"
#include "services/cache/observer/step_link.h"

static void replay_streams(struct launch *launch, const struct result *result,
                           const struct buffer *texts) {
    struct stream_outcome streams[STREAM_COUNT] = {0};
    for (int i = 0; i < STREAM_COUNT; i++) {
        streams[i] = (struct stream_outcome){texts[i], .passed_bytes = texts[i].size};
        streams[i].error = stream_write(i + 1, buffer_span(&texts[i]));
        if (streams[i].error)
            rerun_after_hit(launch, result, streams);
    }
}

/* Only inside a step does the answer have the entry's `inputs`. */
static void deliver_result(struct launch *launch, const struct result *result, struct span encoded,
                           struct span inputs, struct buffer *streams) {
    struct delivery_options options = {
        &launch->daemon,
        launch->context.umask,
        launch->may_link,
        launch->context.is_under_fakeroot,
        launch->step.is_declared ? &launch->step.options.confinement : NULL,
    };
    step_link_tell(STEP_RUN_BEGINS);
    nesting_account(inputs, encoded, launch->context.umask);
    deliver(&options, result, streams, &launch->delivery);
    step_link_tell(STEP_RUN_ENDS);
}

static _Noreturn void end_broken(const struct launch *launch) {
    dprintf(STDERR_FILENO,
            "kiln: the stored result of %s could be put in place only in part; is something else "
            "changing its files?\n",
            launch->executable.argv[0]);
    nesting_give_up(REASON_OUTPUT_CHANGED, launch->executable.argv[0]);
    command_log_add_hit(&launch->command_log, &launch->delivery, EXIT_FAILURE);
    _exit(EXIT_FAILURE);
}

bool hit_take(struct launch *launch, struct span answer) {
    struct delivery *delivery = &launch->delivery;
    static struct output outputs[MAX_OUTPUTS];
    struct buffer streams[STREAM_COUNT] = {0};
    struct cursor in = cursor_over(answer);
    struct result result = {0};
    result_decode(&in, outputs, &result);
    struct span encoded = {answer.data, answer.size - in.rest.size};
    bool is_whole = !in.failed && (in.rest.size > 0) == launch->context.query.wants_inputs;

    /* No signal is to leave half of the outputs behind. */
    struct signal_state signals;
    signals_hold(&signals);
    delivery->outcome = DELIVERY_DAMAGED;
    if (is_whole && !launch->wants_audit)
        deliver_result(launch, &result, encoded, in.rest, streams);
    else if (is_whole && audit_take_hit(launch, &result, encoded))
        delivery->outcome = DELIVERY_AUDITED;
    delivery->compile_ns = result.compile_ns;
    delivery->total_ns = (uint64_t)(clock_monotonic_ns() - launch->start_ns);
    daemon_report_delivery(&launch->daemon, delivery);
    signals_restore(&signals);

    if (delivery->outcome == DELIVERY_BROKEN)
        end_broken(launch);
    if (delivery->outcome == DELIVERY_DONE) {
        if (result.reads_input)
            standard_input_skip(&launch->context.input);
        replay_streams(launch, &result, streams);
        step_rules_note_marks(launch->command_log.directory, buffer_span(&launch->step.rules),
                              result.inner_rules);
        launch->exit_status = result.exit_status;
        command_log_add_hit(&launch->command_log, delivery, result.exit_status);
    }
    for (int i = 0; i < STREAM_COUNT; i++)
        buffer_cleanup(&streams[i]);
    return delivery->outcome == DELIVERY_DONE;
}
