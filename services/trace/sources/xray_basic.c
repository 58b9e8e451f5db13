/* XRay's basic logs, versions 1 to 3: records of 32 bytes, in order for each thread only. */
#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "services/trace/sources/xray.h"

enum {
    RECORD_FUNCTION = 0,
    RECORD_ARGUMENT = 1,
    DEFAULT_MAX_DEPTH = 64,
    KILN_MAX_DEPTH = 1 << 20, /* as `kiln trace record` sets it */
};

struct record {
    uint16_t type;
    uint8_t cpu;
    uint8_t kind;
    uint32_t function_id;
    uint64_t ticks;
    uint32_t thread_id;
    uint32_t process_id; /* from version 3 on */
    uint64_t padding;
};

struct reader {
    struct xray_log log;
    uint64_t thread_key;
    int64_t thread;
    bool may_repeat;
    uint64_t repeated_count;
    /* As XRay counts: an exception leaves its frames on the count. */
    VECTOR(int64_t) depths;
    int64_t max_depth;
};

static void reader_cleanup(struct reader *reader) {
    xray_log_cleanup(&reader->log);
    vector_cleanup(&reader->depths);
}

static int switch_thread(struct reader *reader, uint64_t key) {
    reader->thread_key = key;
    reader->may_repeat = true;
    reader->thread = draft_thread(reader->log.source->draft, key >> 32, (uint32_t)key,
                                  reader->log.ticks_per_second);
    return reader->thread < 0 ? (int)reader->thread
                              : vector_extend(&reader->depths, (size_t)reader->thread + 1);
}

/* After a fork, both processes write the records that were still in the buffer. */
static inline bool is_repeated(struct reader *reader, uint64_t ticks, uint32_t code) {
    struct spool *spool = &reader->log.source->draft->spool;
    uint64_t last_ticks = spool->threads.items[reader->thread].last_ticks;
    reader->may_repeat = (ticks < last_ticks || (ticks == last_ticks && reader->may_repeat)) &&
                         spool_has(spool, (uint32_t)reader->thread, ticks, code);
    return reader->may_repeat;
}

static inline int add_record(struct reader *reader, const struct record *record, uint64_t offset) {
    struct xray_log *log = &reader->log;
    if (record->type == RECORD_ARGUMENT)
        return 0;
    if (record->type != RECORD_FUNCTION || record->kind > 3)
        return source_damaged(log->source, offset, "an XRay record has the type %u and the kind %u",
                              record->type, record->kind);
    uint64_t key = id_pair(log->version >= 3 ? record->process_id : 0, record->thread_id);
    int r = key != reader->thread_key || reader->thread < 0 ? switch_thread(reader, key) : 0;
    int64_t function = r < 0 ? r : xray_log_function(log, record->function_id, offset);
    if (function < 0)
        return (int)function;
    enum event_kind kind = xray_event_kind(record->kind);
    if (is_repeated(reader, record->ticks, event_code((uint32_t)function, kind))) {
        reader->repeated_count++;
        return 0;
    }
    int64_t depth = reader->depths.items[reader->thread] += kind == EVENT_ENTER ? 1 : -1;
    reader->max_depth = depth > reader->max_depth ? depth : reader->max_depth;
    log->event_count++;
    return draft_add_event(log->source->draft, (uint32_t)reader->thread, record->ticks,
                           (uint32_t)function, kind);
}

/* Takes the usual records, which follow their thread's last one and are of a known function, with
 * all that it needs in registers. It leaves any other to add_record. */
static void add_usual_records(struct reader *reader, struct cursor *rest) {
    struct xray_log *log = &reader->log;
    struct spool_thread *thread = &log->source->draft->spool.threads.items[reader->thread];
    const uint32_t *functions = log->functions.items;
    size_t function_count = log->functions.count;
    uint64_t key = reader->thread_key, key_mask = log->version >= 3 ? UINT64_MAX : UINT32_MAX;
    uint64_t ticks = thread->last_ticks;
    int64_t depth = reader->depths.items[reader->thread], max_depth = reader->max_depth;
    size_t room, count = 0;
    struct event *events = spool_room(thread, &room);
    struct cursor in = *rest;
    for (struct record record; count < room; count++) {
        cursor_copy(&in, &record, sizeof(record));
        if (in.failed || record.type != RECORD_FUNCTION || record.kind > 3 ||
            record.ticks < ticks ||
            (id_pair(record.process_id, record.thread_id) & key_mask) != key ||
            record.function_id >= function_count || !functions[record.function_id])
            break;
        enum event_kind kind = xray_event_kind(record.kind);
        events[count].time = ticks = record.ticks;
        events[count].code = event_code(functions[record.function_id] - 1, kind);
        depth += kind == EVENT_ENTER ? 1 : -1;
        max_depth = depth > max_depth ? depth : max_depth;
    }
    cursor_take(rest, count * sizeof(struct record));
    spool_use_room(thread, count);
    reader->depths.items[reader->thread] = depth;
    reader->max_depth = max_depth;
    log->event_count += count;
}

static int read_log(struct source *source) {
    AUTO(reader) struct reader reader = {.thread = -1};
    struct input *input = source->input;
    struct record record;
    int r = xray_log_open(source, &reader.log);
    for (struct span bytes;
         r == 0 && (bytes = input_peek(input, sizeof(record))).size >= sizeof(record);) {
        struct cursor in = cursor_over(bytes);
        while (r == 0 && in.rest.size >= sizeof(record)) {
            uint64_t offset = input->offset + bytes.size - in.rest.size;
            cursor_copy(&in, &record, sizeof(record));
            if ((r = add_record(&reader, &record, offset)) == 0 && reader.thread >= 0 &&
                !reader.may_repeat)
                add_usual_records(&reader, &in);
        }
        input_skip(input, bytes.size - in.rest.size);
    }
    if (r < 0)
        return r;
    if (reader.repeated_count > 0)
        draft_warn_of_source(source->draft,
                             "records that a fork wrote twice, and that count once: %" PRIu64,
                             reader.repeated_count);
    if (reader.max_depth == DEFAULT_MAX_DEPTH && !source->hints.is_unfiltered)
        draft_warn_of_source(source->draft,
                             "its stacks reach 64 frames, and by default XRay drops deeper calls; "
                             "raise max_stack_depth, or use `kiln trace record`");
    if (reader.max_depth == KILN_MAX_DEPTH)
        draft_warn_of_source(source->draft,
                             "its stacks reach %d frames, counting those that exceptions left, and "
                             "XRay drops deeper calls",
                             KILN_MAX_DEPTH);
    source->all->may_lack_short_calls |= !source->hints.is_unfiltered;
    return input_is_done(input) ? 0 : source_cut_off(source, input->offset);
}

static bool recognizes(struct span head) {
    return xray_recognizes(head, XRAY_BASIC, 3);
}

const struct format xray_basic_format = {"xray-basic", CONTENT_EVENTS, recognizes, read_log};
