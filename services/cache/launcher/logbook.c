#include "services/cache/launcher/logbook.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/process.h"
#include "libs/base/text.h"

void logbook_start(struct logbook *logbook, const char *tool, const struct command *command,
                   struct checkout *checkout, int64_t start_ns) {
    if (!logbook->directory)
        return;
    /* A process id alone comes round again, and two containers may share one. */
    logbook->id = ((uint64_t)start_ns << 22 | (uint64_t)getpid()) >> 1 | 1;
    logbook->start_unix_ns = clock_read_ns(CLOCK_REALTIME) - (clock_monotonic_ns() - start_ns);
    mask_init(&logbook->mask, environ);
    checkout_find_files(command, checkout);
    logbook->survey.command = command;
    logbook->survey.checkout = checkout;
    struct command_start start = {logbook->id, (uint64_t)start_ns, .tool = path_basename(tool)};
    survey_command(&logbook->survey, &start);
    uint8_t storage[1024];
    AUTO(buffer) struct buffer record = BUFFER_ON(storage);
    build_log_put_start(&record, &logbook->mask, &start);
    if (build_log_append(logbook->directory, &record) < 0)
        logbook->directory = NULL;
}

static void add_end(const struct logbook *logbook, struct command_end end, struct buffer *records) {
    end.id = logbook->id;
    end.time_ns = (uint64_t)clock_monotonic_ns();
    build_log_put_end(records, &logbook->mask, &end);
    build_log_append(logbook->directory, records);
}

void logbook_add_hit(const struct logbook *logbook, const struct delivery *delivery) {
    if (!logbook->directory)
        return;
    struct command_end end = {
        .outcome = OUTCOME_HIT,
        .cpu_ns = (uint64_t)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID),
        .compile_ns = delivery->compile_ns,
        .saved_ns = delivery_saved_ns(delivery),
        .phases = {.parse_args_ns = delivery->parse_args_ns,
                   .build_context_ns = delivery->build_context_ns,
                   .artifact_lookup_ns = delivery->artifact_lookup_ns,
                   .write_output_ns = delivery->write_output_ns,
                   .total_hit_ns = delivery->total_ns},
    };
    uint8_t storage[512];
    AUTO(buffer) struct buffer record = BUFFER_ON(storage);
    add_end(logbook, end, &record);
}

static void put_files(const struct logbook *logbook, struct buffer *out) {
    AUTO(buffer) struct buffer inputs = {0};
    AUTO(buffer) struct buffer outputs = {0};
    AUTO(path_table) struct path_table table = {.id = logbook->id};
    survey_files(&logbook->survey, &inputs, &outputs);
    struct command_files files = {logbook->id, .inputs = buffer_span(&inputs),
                                  buffer_span(&outputs), &logbook->mask};
    if (!inputs.failed && !outputs.failed)
        build_log_put_files(out, &table, &files);
}

void logbook_add_run(const struct logbook *logbook, struct ending ending) {
    if (!logbook->directory)
        return;
    const struct cause *cause = ending.cause;
    AUTO(buffer) struct buffer text = {0};
    cause_describe(cause, &text);
    int status = ending.wait_status;
    struct command_end end = {
        .outcome = cause->kind == CAUSE_UNCACHEABLE ? OUTCOME_UNCACHED : OUTCOME_MISS,
        .exit_status = (uint64_t)process_status_of_wait(status),
        .cpu_ns = process_cpu_ns(ending.usage),
        .peak_bytes = (uint64_t)ending.usage->ru_maxrss * 1024,
        .cause_kind = cause_name(cause->kind),
        .cause_reason = cause->reason ? reason_name(cause->reason) : "",
        .cause_subject = cause->subject,
        .cause_text = text.failed ? "" : (const char *)text.data,
    };
    if (status == 0)
        survey_output(&logbook->survey, logbook->start_unix_ns, &end);
    if (ending.was_profiled && survey_finds_hard_links_failing(&logbook->survey))
        end.flags |= COMMAND_CANNOT_HARD_LINK;
    AUTO(buffer) struct buffer records = {0};
    if (!ending.has_files)
        put_files(logbook, &records);
    add_end(logbook, end, &records);
}
