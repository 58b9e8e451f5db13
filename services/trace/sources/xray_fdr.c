/* XRay's flight data recorder, versions 1 to 5: one thread's buffer after another, in any order.
 *
 * A record's lowest bit tells a function record (8 bytes: kind, id, and ticks since the last) from
 * one of metadata (16 bytes, with its kind in the first). */
#include "services/trace/sources/xray.h"

enum metadata_kind {
    NEW_BUFFER,
    END_OF_BUFFER,
    NEW_CPU,
    TICKS_WRAP,
    WALL_TIME,
    CUSTOM_EVENT,
    ARGUMENT,
    BUFFER_EXTENT,
    TYPED_EVENT,
    PROCESS,
};

enum {
    FUNCTION_BYTES = 8,
    METADATA_BYTES = 16,
};

struct reader {
    struct xray_log log;
    uint64_t buffer_end;
    bool has_buffer;
    uint32_t thread_id;
    uint32_t process_id;
    int64_t thread; /* -1 before the buffer's first function record */
    uint64_t ticks;
};

static int begin_events(struct reader *reader) {
    struct draft *draft = reader->log.source->draft;
    reader->thread =
        draft_thread(draft, reader->process_id, reader->thread_id, reader->log.ticks_per_second);
    if (reader->thread < 0)
        return (int)reader->thread;
    /* Once the ring of buffers has wrapped, the newest lie before the oldest. */
    return spool_break(&draft->spool, (uint32_t)reader->thread, draft->err);
}

static int read_function(struct reader *reader, struct cursor in, uint64_t offset) {
    struct xray_log *log = &reader->log;
    uint32_t word = (uint32_t)cursor_fixed(&in, 4);
    unsigned kind = word >> 1 & 7;
    reader->ticks += cursor_fixed(&in, 4);
    if (kind > 3)
        return source_damaged(log->source, offset, "a function record has the kind %u", kind);
    if (!reader->has_buffer)
        return source_damaged(log->source, offset, "a function record belongs to no thread");
    int r = reader->thread < 0 ? begin_events(reader) : 0;
    int64_t function = r < 0 ? r : xray_log_function(log, word >> 4, offset);
    log->event_count++;
    return function < 0 ? (int)function
                        : draft_add_event(log->source->draft, (uint32_t)reader->thread,
                                          reader->ticks, (uint32_t)function, xray_event_kind(kind));
}

static int skip_until(struct reader *reader, uint64_t end, uint64_t offset) {
    struct input *input = reader->log.source->input;
    return end <= input->offset || input_discard(input, end - input->offset)
               ? 0
               : source_cut_off(reader->log.source, offset);
}

static int read_metadata(struct reader *reader, struct cursor in, uint64_t offset) {
    unsigned kind = (unsigned)cursor_fixed(&in, 1) >> 1;
    uint64_t next = offset + METADATA_BYTES;
    switch (kind) {
    case BUFFER_EXTENT:
        reader->buffer_end = next + cursor_fixed(&in, 8);
        reader->has_buffer = false;
        return 0;
    case NEW_BUFFER:
        reader->thread_id = (uint32_t)cursor_fixed(&in, 4);
        reader->thread = -1;
        reader->has_buffer = true;
        if (reader->log.version == 1)
            reader->buffer_end = offset + reader->log.buffer_bytes;
        return 0;
    case END_OF_BUFFER:
        reader->has_buffer = false;
        return skip_until(reader, reader->buffer_end, offset);
    case PROCESS:
        reader->process_id = (uint32_t)cursor_fixed(&in, 4);
        return 0;
    case NEW_CPU:
    case TICKS_WRAP:
        cursor_take(&in, kind == NEW_CPU ? 2 : 0);
        reader->ticks = cursor_fixed(&in, 8);
        return 0;
    case CUSTOM_EVENT:
    case TYPED_EVENT:
        next += cursor_fixed(&in, 4);
        reader->ticks += reader->log.version >= 5 ? cursor_fixed(&in, 4) : 0;
        if (next > reader->buffer_end)
            return source_damaged(reader->log.source, offset, "an event is larger than its buffer");
        return skip_until(reader, next, offset);
    case WALL_TIME:
    case ARGUMENT:
        return 0;
    default:
        return source_damaged(reader->log.source, offset, "a record has the unknown kind %u", kind);
    }
}

static int read_records(struct reader *reader) {
    struct source *source = reader->log.source;
    struct input *input = source->input;
    int r = 0;
    for (struct span bytes; r == 0 && (bytes = input_peek(input, 1)).size > 0;) {
        uint64_t offset = input->offset;
        uint8_t first = *(const uint8_t *)bytes.data;
        size_t size = first & 1 ? METADATA_BYTES : FUNCTION_BYTES;
        bool is_between = offset >= reader->buffer_end;
        if (is_between &&
            first != ((reader->log.version == 1 ? NEW_BUFFER : BUFFER_EXTENT) << 1 | 1))
            return source_damaged(source, offset, "a buffer should start here, and none does");
        /* The runtime counts a typed event short, which costs the last
         * record of their buffer. */
        if (!is_between && reader->buffer_end - offset < size) {
            r = skip_until(reader, reader->buffer_end, offset);
            continue;
        }
        struct cursor in = input_take(input, size);
        if (in.failed)
            return source_cut_off(source, offset);
        r = first & 1 ? read_metadata(reader, in, offset) : read_function(reader, in, offset);
    }
    return r == 0 && input->offset < reader->buffer_end ? source_cut_off(source, input->offset) : r;
}

static int read_log(struct source *source) {
    struct reader reader = {.thread = -1};
    int r = xray_log_open(source, &reader.log) ?: read_records(&reader);
    xray_log_cleanup(&reader.log);
    source->all->may_lack_short_calls |= !source->hints.is_unfiltered;
    return r;
}

static bool recognizes(struct span head) {
    return xray_recognizes(head, XRAY_FDR, 5);
}

const struct format xray_fdr_format = {"xray-fdr", CONTENT_EVENTS, recognizes, read_log};
