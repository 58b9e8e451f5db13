#include "services/trace/sources/perf_file.h"

#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "services/trace/sources/perf_header.h"
#include "services/trace/sources/unpacker.h"

enum {
    PIPE_HEADER_BYTES = 16,
    /* perf's own, beside the kernel's. */
    RECORD_ATTRIBUTES = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_AUXILIARY_TRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED_2 = 83,
    AHEAD_BYTES = 256 * 1024,
    REPORT_INTERVAL = 4096,
    MAX_RECORD_TYPE = 255,
    MAX_RECORDS = 2 * MAX_SAMPLES,
};

void perf_file_cleanup(struct perf_file *file) {
    vector_cleanup(&file->events);
    id_map_cleanup(&file->event_indexes);
    string_table_cleanup(&file->paths);
    id_map_cleanup(&file->build_id_indexes);
    vector_cleanup(&file->build_ids);
    vector_cleanup(&file->records);
    vector_cleanup(&file->packed);
    window_cleanup(&file->file);
    window_cleanup(&file->unpacked);
}

static struct cursor bytes_at(struct perf_file *file, uint64_t place, size_t size, size_t ahead) {
    return place < file->file.size
               ? window_at(&file->file, place, size, ahead)
               : window_at(&file->unpacked, place - file->file.size, size, ahead);
}

struct cursor perf_file_record(struct perf_file *file, struct perf_record record,
                               struct perf_event_header *ret) {
    struct cursor in = bytes_at(file, record.place, record.size, 0);
    cursor_copy(&in, ret, sizeof(*ret));
    return in;
}

int perf_file_check(const struct perf_file *file, int result) {
    struct error *err = file->source->draft->err;
    return window_check(&file->file, err) ?: window_check(&file->unpacked, err) ?: result;
}

int perf_file_damaged(const struct perf_file *file, uint64_t place, const char *cause) {
    if (place < file->file.size)
        return source_damaged(file->source, place, "%s", cause);
    return source_damaged(file->source, file->first_packed_offset,
                          "%s, at byte %" PRIu64 " of what is compressed from here on", cause,
                          place - file->file.size);
}

/* --- The fields that a record's event and time are in. All events agree on where the id is. */

static uint64_t word_at(struct span body, uint64_t fields_before) {
    struct cursor in = cursor_at(body, 8 * (uint64_t)__builtin_popcountll(fields_before));
    return cursor_fixed(&in, 8);
}

static uint64_t word_before_end(struct span body, uint64_t fields_after) {
    struct cursor in =
        cursor_at(body, body.size - 8 * (uint64_t)(__builtin_popcountll(fields_after) + 1));
    return cursor_fixed(&in, 8);
}

const struct perf_event *perf_file_event_of(const struct perf_file *file, uint32_t type,
                                            struct span body) {
    const struct perf_event *first = file->events.items;
    uint64_t fields = first ? first->attributes.sample_type : 0;
    bool is_sample = type == PERF_RECORD_SAMPLE;
    if (file->events.count <= 1 || !(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
        return first;
    fields = fields & PERF_SAMPLE_IDENTIFIER ? 0 : fields;
    uint64_t id = is_sample
                      ? word_at(body, fields & (PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                                PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR))
                      : word_before_end(body, fields & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
    uint32_t index = id_map_find(&file->event_indexes, id);
    return index != ID_NONE ? first + index : is_sample && id ? NULL : first;
}

static uint64_t time_of(const struct perf_file *file, uint32_t type, struct span body) {
    const struct perf_event *event = perf_file_event_of(file, type, body);
    uint64_t fields = event ? event->attributes.sample_type : 0;
    if (!(fields & PERF_SAMPLE_TIME) ||
        (type != PERF_RECORD_SAMPLE && !event->attributes.sample_id_all))
        return 0;
    if (type == PERF_RECORD_SAMPLE)
        return word_at(body, fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
    return word_before_end(body, fields & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                           PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER));
}

/* --- Going through the records. */

/* `ret_extra` takes the size of what follows the record and belongs to it. */
static int note_record(struct perf_file *file, uint64_t place, struct perf_event_header header,
                       struct cursor in, uint64_t *ret_extra) {
    switch (header.type) {
    case RECORD_ATTRIBUTES:
        return perf_header_add_piped_event(file, in.rest, place);
    case RECORD_BUILD_ID:
        return perf_header_add_build_id(file, header, in);
    case RECORD_EVENT_UPDATE:
        return perf_header_update_event(file, in);
    case RECORD_FEATURE:
        return perf_header_add_feature(file, word_at(in.rest, 0), cursor_at(in.rest, 8));
    case RECORD_TRACING_DATA:
    case RECORD_AUXILIARY_TRACE:
        *ret_extra = cursor_fixed(&in, header.type == RECORD_TRACING_DATA ? 4 : 8);
        return 0;
    case RECORD_COMPRESSED:
    case RECORD_COMPRESSED_2:
        if (header.type == RECORD_COMPRESSED_2)
            in.rest = cursor_take(&in, cursor_fixed(&in, 8));
        if (in.failed || place >= file->file.size)
            return perf_file_damaged(file, place, "a compressed record is damaged");
        file->first_packed_offset = file->first_packed_offset ?: place;
        return vector_add(&file->packed,
                          .place =
                              place + sizeof(header) + (header.type == RECORD_COMPRESSED_2 ? 8 : 0),
                          in.rest.size);
    default:
        if (file->records.count == MAX_RECORDS)
            return error_set(file->source->draft->err, -EFBIG, "more than %d records", MAX_RECORDS);
        return header.type >= RECORD_ATTRIBUTES
                   ? 0
                   : vector_add(&file->records, time_of(file, header.type, in.rest), place,
                                header.size);
    }
}

/* Gives the place after the last whole record. */
static int walk(struct perf_file *file, uint64_t place, uint64_t end, uint64_t *ret_place) {
    int r = 0;
    size_t count = 0;
    while (r == 0 && place < end && end - place >= sizeof(struct perf_event_header)) {
        struct perf_event_header header;
        struct cursor in = bytes_at(file, place, sizeof(header), AHEAD_BYTES);
        cursor_copy(&in, &header, sizeof(header));
        if (header.size < sizeof(header) || header.type == 0 || header.type > MAX_RECORD_TYPE)
            return perf_file_damaged(file, place, "a record's type or size is impossible");
        if (header.size > end - place)
            break;
        uint64_t extra = 0;
        in = bytes_at(file, place + sizeof(header), header.size - sizeof(header), AHEAD_BYTES);
        r = note_record(file, place, header, in, &extra);
        if (r == 0 && ++count % REPORT_INTERVAL == 0)
            r = draft_report(file->source->draft, "reading", place, end);
        if (extra > end - place - header.size)
            break;
        place += header.size + extra;
    }
    *ret_place = place;
    return r;
}

static int fill_packed(void *context, struct buffer *out, struct error *err) {
    struct perf_file *file = context;
    if (file->packed_count == file->packed.count)
        return 0;
    struct perf_record piece = file->packed.items[file->packed_count++];
    return buffer_sink(out, window_at(&file->file, piece.place, piece.size, 0).rest) ?: 1;
}

/* The compressed records are one zstd stream that never ends, and the records in it cross them. */
static int walk_packed(struct perf_file *file) {
    struct draft *draft = file->source->draft;
    AUTO(input) struct input packed = {fill_packed, file, .max_bytes = draft->host.max_file_bytes};
    AUTO(unpacker) struct unpacker unpacker;
    int r = unpacker_open(&packed, &unpacker);
    if (r == 0)
        return perf_file_damaged(file, file->first_packed_offset,
                                 "a compressed record is not zstd");
    if (r < 0 ||
        (r = window_open(&unpacker.output, draft->host.spool_dir, &file->unpacked, draft->err)) < 0)
        return r;
    if (unpacker.output.result == -EINVAL)
        return perf_file_damaged(file, file->first_packed_offset, unpacker.output.error.message);
    if (unpacker.output.result < 0)
        return error_set(draft->err, unpacker.output.result, "%s", unpacker.output.error.message);
    uint64_t end = file->file.size + file->unpacked.size;
    uint64_t place = 0;
    r = walk(file, file->file.size, end, &place);
    return r == 0 && place < end ? source_cut_off(file->source, file->file.size) : r;
}

static int compare_records(const void *left, const void *right) {
    const struct perf_record *a = left;
    const struct perf_record *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->place, b->place);
}

int perf_file_read(struct source *source, struct perf_file *ret) {
    *ret = (struct perf_file){source, .is_x86_64 = true};
    int r =
        window_open(source->input, source->draft->host.spool_dir, &ret->file, source->draft->err);
    uint64_t size = ret->file.size;
    uint64_t start = PIPE_HEADER_BYTES;
    uint64_t end = UINT64_MAX; /* where the header does not say */
    if (r == 0 && word_at(window_at(&ret->file, 8, 8, 0).rest, 0) != PIPE_HEADER_BYTES)
        r = perf_header_read(ret, &start, &end);
    uint64_t place = 0;
    if (r < 0 || (r = walk(ret, start, end < size ? end : size, &place)) < 0)
        return r;
    if (end <= size && place < end)
        return source_damaged(source, place, "a record runs past the end of the data");
    if (place < (end == UINT64_MAX ? size : end))
        source_cut_off(source, place);
    if (ret->packed.count > 0 && (r = walk_packed(ret)) < 0)
        return r;
    vector_sort(&ret->records, compare_records);
    return ret->paths.bytes.failed ? -ENOMEM : 0;
}
