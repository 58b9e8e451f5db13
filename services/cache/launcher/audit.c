#include "services/cache/launcher/audit.h"

#include "libs/base/clock.h"
#include "libs/base/process.h"
#include "libs/base/text.h"
#include "services/cache/executor/stream.h"
#include "services/cache/launcher/deliver.h"
#include "services/cache/launcher/miss.h"
#include "services/cache/launcher/notice.h"

bool audit_is_due(const struct launch *launch) {
    const char *text = getenv("KILN_AUDIT");
    if (!text || !text_is_on(text))
        return false;
    char *end;
    double share = strtod(text, &end);
    if (*end || !(share >= 0 && share <= 1)) {
        notice_once(launch->daemon.dir,
                    "no hit is audited: KILN_AUDIT must be a share from 0 to 1, such as 0.01");
        return false;
    }
    int64_t seed[] = {launch->start_ns, getpid()};
    return (double)(checksum_short((struct span){seed, sizeof(seed)}) >> 11) < share * 0x1p53;
}

/* Text that nobody sees may be of another terminal or locale. */
static bool compares_streams(const struct launch *launch) {
    return !launch->context.query.discards_text;
}

bool audit_take_hit(struct launch *launch, const struct result *result, struct span encoded) {
    snapshot_cleanup(&launch->audited);
    launch->audited_checksum = checksum_of(encoded);
    launch->is_audited =
        snapshot_of_hit(&launch->daemon, result, compares_streams(launch), &launch->audited) == 0;
    return launch->is_audited;
}

/* A run, with what it has left. AUTO(trial) releases one. */
struct trial {
    struct observed_run run;
    struct result result;
    struct snapshot snapshot;
    bool is_known; /* else only its exit status is */
};

static void trial_cleanup(struct trial *trial) {
    execution_cleanup(&trial->run.execution);
    snapshot_cleanup(&trial->snapshot);
}

static void run_trial(struct launch *launch, const struct signal_state *signals, bool is_first,
                      struct trial *trial) {
    static struct output outputs[MAX_OUTPUTS];
    launch->step.options.wants_undo = is_first;
    miss_observe(launch, signals, is_first, &trial->run);
    const struct execution *execution = &trial->run.execution;
    trial->is_known =
        !execution->reason && execution_decode_result(execution, outputs, &trial->result) &&
        snapshot_of_run(execution, &trial->result, compares_streams(launch), &trial->snapshot) == 0;
}

static bool take_back(struct launch *launch, const struct trial *trial) {
    const struct result *result = &trial->result;
    /* What is half taken back can only be made anew. */
    int r = launch->step.is_declared ? step_undo(&launch->step) : 0;
    if (launch->step.is_declared)
        return r == 0 || r == -ENOTRECOVERABLE;
    for (size_t i = 0; i < result->output_count; i++)
        if (output_is_cumulative(&result->outputs[i]))
            return false;
    outputs_remove(result->outputs, result->output_count);
    return true;
}

/* Most programs that tell the time give whole seconds. */
static void wait_for_next_second(void) {
    int64_t second = clock_read_ns(CLOCK_REALTIME) / NS_PER_SECOND;
    while (clock_read_ns(CLOCK_REALTIME_COARSE) / NS_PER_SECOND == second)
        clock_sleep_ns(10 * NS_PER_MS);
}

static void write_kept_text(struct execution *execution) {
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct stream_outcome *stream = &execution->streams[i];
        if (stream->passed_bytes > 0 || stream->error)
            continue;
        stream->error = stream_write(i + 1, buffer_span(&stream->text));
        stream->passed_bytes = stream->text.size;
    }
}

static void report(struct launch *launch, bool will_be_stored) {
    struct audit_report audit = {launch->search, launch->audited_checksum, launch->miss,
                                 will_be_stored};
    AUTO(buffer) struct buffer body = {0};
    audit_report_encode(&audit, &body);
    daemon_tell(&launch->daemon, FRAME_AUDITED, &body, NULL);
}

static int conclude(struct launch *launch, const struct signal_state *signals, struct trial *trial,
                    enum cause_kind verdict, const struct buffer *difference) {
    write_kept_text(&trial->run.execution);
    cause_set(&launch->miss.cause, verdict, "%s",
              difference->size > 0 && !difference->failed ? (const char *)difference->data : "");
    bool stores = trial->is_known && verdict != CAUSE_AUDITED && verdict != CAUSE_AUDIT_UNSTABLE &&
                  !launch->search.is_read_only;
    report(launch, stores);
    return miss_conclude(launch, signals, &trial->run, stores);
}

/* The first run could not have been stored. */
static int conclude_unknown(struct launch *launch, const struct signal_state *signals,
                            struct trial *trial) {
    struct execution *execution = &trial->run.execution;
    struct snapshot ending = {.exit_status =
                                  (unsigned)process_status_of_wait(execution->wait_status)};
    AUTO(buffer) struct buffer difference = {0};
    if (execution->reason == REASON_FAILED && ending.exit_status != launch->audited.exit_status) {
        snapshots_differ(&launch->audited, &ending, &difference);
        return conclude(launch, signals, trial, CAUSE_AUDIT_DIFFERS, &difference);
    }
    write_kept_text(execution);
    miss_count_uncached(launch, execution->reason ?: REASON_OUTPUT_CHANGED, execution->culprit);
    return miss_conclude(launch, signals, &trial->run, false);
}

int audit_run(struct launch *launch) {
    struct signal_state signals;
    miss_begin(launch, &signals);
    AUTO(trial) struct trial first = {0};
    AUTO(buffer) struct buffer difference = {0};
    run_trial(launch, &signals, true, &first);
    if (!first.is_known)
        return conclude_unknown(launch, &signals, &first);
    if (!snapshots_differ(&launch->audited, &first.snapshot, &difference))
        return conclude(launch, &signals, &first, CAUSE_AUDITED, &difference);
    wait_for_next_second();
    if ((first.run.reads_input && standard_input_lend_copy(&launch->context.input) < 0) ||
        !take_back(launch, &first))
        return conclude(launch, &signals, &first, CAUSE_AUDIT_DIFFERS, &difference);

    step_remove_files(&launch->step);
    launch->context.input.is_pipe &= !first.run.reads_input;
    AUTO(trial) struct trial second = {0};
    AUTO(buffer) struct buffer unused = {0};
    run_trial(launch, &signals, false, &second);
    bool is_stable =
        second.is_known && !snapshots_differ(&first.snapshot, &second.snapshot, &unused);
    return conclude(launch, &signals, &second, is_stable ? CAUSE_AUDIT_STALE : CAUSE_AUDIT_UNSTABLE,
                    &difference);
}
