/* Reads what probe_log.h describes. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "services/trace/sources/probe_log.h"
#include "services/trace/sources/source.h"

static int64_t read_header(struct source *source) {
    struct probe_log_header header;
    char path[PATH_MAX] = "";
    struct cursor in = input_take(source->input, sizeof(header));
    cursor_copy(&in, &header, sizeof(header));
    if (!in.failed && memcmp(header.magic, PROBE_LOG_MAGIC, sizeof(header.magic)) != 0)
        return source_damaged(source, 7, "the log's format takes a later version of Kiln");
    if (!in.failed && header.path_bytes < sizeof(path))
        in = input_take(source->input, header.path_bytes);
    cursor_copy(&in, path, header.path_bytes < sizeof(path) ? header.path_bytes : 0);
    header.build_id[2 * MAX_BUILD_ID_BYTES] = '\0';
    if (in.failed || !*path || header.build_id[strspn(header.build_id, "0123456789abcdef")])
        return source_damaged(source, 0, "the header of kiln-probe's log is damaged or cut off");
    int64_t binary =
        source_find_binary(source, &(struct binary_request){path, header.build_id, header.inode});
    if (binary >= 0)
        source->draft->binaries.items[binary]->message.instrumented_function_count =
            header.function_count;
    return binary;
}

static int add_record(struct draft *draft, uint32_t binary, const struct probe_record *record) {
    int64_t thread = draft_thread(draft, record->process_id, record->thread_id, NS_PER_SECOND);
    int64_t function;
    if (draft->binaries.items[binary]->index) {
        function = draft_function_at(draft, binary, record->address, true);
    } else {
        char name[32];
        snprintf(name, sizeof(name), "0x%" PRIx64, record->address);
        function = draft_function_named(draft, binary, span_of_text(name));
    }
    if (thread < 0 || function < 0)
        return (int)(thread < 0 ? thread : function);
    draft->binaries.items[binary]->message.record_count++;
    return draft_add_event(draft, (uint32_t)thread, record->time_ns, (uint32_t)function,
                           record->kind == PROBE_ENTER ? EVENT_ENTER : EVENT_EXIT);
}

static int read_records(struct source *source) {
    struct draft *draft = source->draft;
    int64_t binary = read_header(source);
    if (binary < 0)
        return (int)binary;
    TRACE(Binary) *message = &draft->binaries.items[binary]->message;
    if (!draft->binaries.items[binary]->index)
        draft_warn_of_source(draft, "without --binary %s, its functions are only addresses",
                             message->name);
    uint64_t unwound_count = 0;
    struct probe_record record = {0};
    for (int r = 0; record.kind != PROBE_END;) {
        uint64_t offset = source->input->offset;
        struct cursor in = input_take(source->input, sizeof(record));
        cursor_copy(&in, &record, sizeof(record));
        if (in.failed)
            return source_cut_off(source, offset);
        if (record.kind > PROBE_END)
            return source_damaged(source, offset, "a record has the kind %" PRIu64, record.kind);
        unwound_count += record.kind == PROBE_UNWOUND;
        if (record.kind != PROBE_END && (r = add_record(draft, (uint32_t)binary, &record)) < 0)
            return r;
    }
    draft->summary.unwound_call_count += unwound_count;
    draft->summary.lost_count += record.address;
    if (record.address > 0)
        draft_warn_of_source(draft, "events that were lost, since the buffer was full: %" PRIu64,
                             record.address);
    return 0;
}

/* The binary is needed first, and its client can be asked for it only when all of the log is here.
 */
static int read_log(struct source *source) {
    struct input *original = source->input;
    struct draft *draft = source->draft;
    AUTO(fd) int fd = input_take_file(original, draft->host.spool_dir, &(uint64_t){0}, draft->err);
    if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return fd < 0 ? fd : negative_errno();
    AUTO(input) struct input saved = {input_fill_from_fd, &fd, .max_bytes = UINT64_MAX};
    source->input = &saved;
    int r = read_records(source);
    source->input = original;
    return saved.result < 0 ? error_set(draft->err, saved.result, "%s", saved.error.message) : r;
}

static bool recognizes(struct span head) {
    return head.size >= 8 && memcmp(head.data, PROBE_LOG_MAGIC, 7) == 0;
}

const struct format probes_format = {"probes", CONTENT_EVENTS, recognizes, read_log};
