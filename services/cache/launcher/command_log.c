#include "services/cache/launcher/command_log.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/process.h"
#include "libs/base/text.h"

void command_log_start(struct command_log *command_log, const char *tool,
                       const struct command *command, struct checkout *checkout, int64_t start_ns) {
    if (!command_log->directory)
        return;
    /* A process id alone comes round again, and two containers may share one. */
    command_log->id = ((uint64_t)start_ns << 22 | (uint64_t)getpid()) >> 1 | 1;
    command_log->start_unix_ns = clock_read_ns(CLOCK_REALTIME) - (clock_monotonic_ns() - start_ns);
    mask_init(&command_log->mask, environ);
    checkout_find_files(command, checkout);
    command_log->description.command = command;
    command_log->description.source = checkout->source;
    command_log->description.named_output = checkout->output;
    struct command_start start = {command_log->id, (uint64_t)start_ns, .tool = path_basename(tool)};
    describe_command(&command_log->description, &start);
    start.pid = (uint64_t)getpid();
    uint8_t storage[1024];
    AUTO(buffer) struct buffer record = BUFFER_ON(storage);
    build_log_put_start(&record, &command_log->mask, &start);
    if (build_log_append(command_log->directory, &record) < 0)
        command_log->directory = NULL;
}

static void add_end(const struct command_log *command_log, struct command_end end,
                    struct buffer *records) {
    end.id = command_log->id;
    end.time_ns = (uint64_t)clock_monotonic_ns();
    build_log_put_end(records, &command_log->mask, &end);
    build_log_append(command_log->directory, records);
}

void command_log_add_hit(const struct command_log *command_log, const struct delivery *delivery,
                         int exit_status) {
    if (!command_log->directory)
        return;
    struct command_end end = {
        .outcome = OUTCOME_HIT,
        .exit_status = (uint64_t)exit_status,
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
    add_end(command_log, end, &record);
}

static void put_files(const struct command_log *command_log, struct buffer *out) {
    AUTO(buffer) struct buffer inputs = {0};
    AUTO(buffer) struct buffer outputs = {0};
    AUTO(path_table) struct path_table table = {.id = command_log->id};
    describe_files(&command_log->description, &inputs, &outputs);
    struct command_files files = {command_log->id, .inputs = buffer_span(&inputs),
                                  buffer_span(&outputs), &command_log->mask};
    if (!inputs.failed && !outputs.failed)
        build_log_put_files(out, &table, &files);
}

void command_log_add_run(const struct command_log *command_log, struct logged_run run) {
    if (!command_log->directory)
        return;
    const struct cause *cause = run.cause;
    AUTO(buffer) struct buffer text = {0};
    cause_describe(cause, &text);
    int status = run.wait_status;
    struct command_end end = {
        .outcome = cause->kind == CAUSE_UNCACHEABLE ? OUTCOME_UNCACHED : OUTCOME_MISS,
        .exit_status = (uint64_t)process_status_of_wait(status),
        .cpu_ns = process_cpu_ns(run.usage),
        .peak_bytes = (uint64_t)run.usage->ru_maxrss * 1024,
        .cause_kind = cause_name(cause->kind),
        .cause_reason = cause->reason ? reason_name(cause->reason) : "",
        .cause_subject = cause->subject,
        .cause_text = text.failed ? "" : (const char *)text.data,
    };
    if (status == 0)
        describe_output(&command_log->description, command_log->start_unix_ns, &end);
    if (run.was_profiled && incremental_hard_links_fail(&command_log->description))
        end.flags |= COMMAND_CANNOT_HARD_LINK;
    AUTO(buffer) struct buffer records = {0};
    if (!run.has_files)
        put_files(command_log, &records);
    add_end(command_log, end, &records);
}
