#include "services/trace/sources/perf_header.h"

#include <inttypes.h>
#include <stdio.h>

#include "libs/base/cleanup.h"

enum {
    SECTION_BYTES = 16,
    FILE_HEADER_BYTES = 104,
    FEATURE_BUILD_ID = 2,
    FEATURE_ARCHITECTURE = 6,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_DIRECTORY = 24,
    UPDATE_NAME = 2,
    BUILD_ID_HAS_SIZE = 1 << 15,
    BUILD_ID_BYTES = 20,
    /* There is one for each processor's counter of a kind, and so on. */
    MAX_EVENTS = 4096,
};

static void set_name(struct perf_event *event, struct span name) {
    size_t length = strnlen(name.data, name.size);
    if (length > 0)
        snprintf(event->name, sizeof(event->name), "%.*s", (int)length, (const char *)name.data);
}

/* For a file that is cut off before its names. */
static void guess_name(struct perf_event *event) {
    static const char *const hardware[] = {"cycles",       "instructions", "cache-references",
                                           "cache-misses", "branches",     "branch-misses"};
    static const char *const software[] = {"cpu-clock", "task-clock", "page-faults",
                                           "context-switches", "cpu-migrations"};
    uint32_t type = event->attributes.type;
    uint64_t config = event->attributes.config;
    if (type == PERF_TYPE_HARDWARE && config < ARRAY_SIZE(hardware))
        set_name(event, span_of_text(hardware[config]));
    else if (type == PERF_TYPE_SOFTWARE && config < ARRAY_SIZE(software))
        set_name(event, span_of_text(software[config]));
    else
        snprintf(event->name, sizeof(event->name), "type %" PRIu32 ", config 0x%" PRIx64, type,
                 config);
}

static int add_event(struct perf_file *file, struct span attributes, struct span ids,
                     uint64_t place) {
    if (attributes.size < PERF_ATTR_SIZE_VER0 || file->events.count == MAX_EVENTS)
        return perf_file_damaged(file, place, "an event's attributes are damaged, or one too many");
    struct perf_event event = {0};
    memcpy(&event.attributes, attributes.data,
           attributes.size < sizeof(event.attributes) ? attributes.size : sizeof(event.attributes));
    guess_name(&event);
    int r = 0;
    for (struct cursor in = cursor_over(ids); in.rest.size >= 8 && r == 0;)
        r = id_map_set(&file->event_indexes, cursor_fixed(&in, 8), (uint32_t)file->events.count);
    return r ?: vector_push(&file->events, event);
}

int perf_header_add_piped_event(struct perf_file *file, struct span body, uint64_t place) {
    struct cursor size = cursor_at(body, offsetof(struct perf_event_attr, size));
    struct cursor in = cursor_over(body);
    struct span attributes = cursor_take(&in, cursor_fixed(&size, 4) ?: PERF_ATTR_SIZE_VER0);
    return add_event(file, attributes, in.rest, place);
}

int perf_header_update_event(struct perf_file *file, struct cursor in) {
    bool is_name = cursor_fixed(&in, 8) == UPDATE_NAME;
    uint32_t index = id_map_find(&file->event_indexes, cursor_fixed(&in, 8));
    if (is_name && index != ID_NONE && !in.failed)
        set_name(&file->events.items[index], in.rest);
    return 0;
}

int perf_header_add_build_id(struct perf_file *file, struct perf_event_header header,
                             struct cursor in) {
    cursor_take(&in, 4);
    struct span id = cursor_take(&in, BUILD_ID_BYTES);
    size_t size = (uint8_t)cursor_fixed(&in, 4);
    id.size = (header.misc & BUILD_ID_HAS_SIZE) && size < id.size ? size : id.size;
    if (in.failed)
        return 0;
    return id_map_set(&file->build_id_indexes, string_table_add(&file->paths, in.rest),
                      (uint32_t)file->build_ids.count)
               ?: vector_push(&file->build_ids, build_id_of_bytes(id));
}

static struct span take_string(struct cursor *in) {
    struct span text = cursor_take(in, cursor_fixed(in, 4));
    text.size = strnlen(text.data, text.size);
    return text;
}

static void read_event_names(struct perf_file *file, struct cursor in) {
    uint64_t count = cursor_fixed(&in, 4);
    uint64_t attribute_bytes = cursor_fixed(&in, 4);
    for (uint64_t i = 0; i < count && i < file->events.count && !in.failed; i++) {
        cursor_take(&in, attribute_bytes);
        uint64_t id_count = cursor_fixed(&in, 4);
        set_name(&file->events.items[i], take_string(&in));
        cursor_take(&in, 8 * id_count);
    }
}

int perf_header_add_feature(struct perf_file *file, uint64_t feature, struct cursor in) {
    int r = 0;
    if (feature == FEATURE_ARCHITECTURE)
        file->is_x86_64 = span_equal(take_string(&in), span_of_text("x86_64"));
    if (feature == FEATURE_EVENT_NAMES)
        read_event_names(file, in);
    if (feature == FEATURE_DIRECTORY)
        return error_set(file->source->draft->err, -EINVAL,
                         "its samples are in other files, as `perf record --threads` leaves them; "
                         "join them with `perf inject -i DIRECTORY -o FILE`");
    while (feature == FEATURE_BUILD_ID && in.rest.size > 0 && !in.failed && r == 0) {
        struct perf_event_header header;
        cursor_copy(&in, &header, sizeof(header));
        struct span body = cursor_take(&in, (uint64_t)header.size - sizeof(header));
        r = perf_header_add_build_id(file, header, cursor_over(body));
    }
    return r;
}

/* Takes an offset and a size. The cursor has failed if the file ends sooner. */
static struct cursor take_section(struct perf_file *file, struct cursor *in) {
    uint64_t offset = cursor_fixed(in, 8);
    struct cursor section = window_at(&file->file, offset, cursor_fixed(in, 8), 0);
    section.failed |= in->failed;
    return section;
}

static int read_features(struct perf_file *file, uint64_t present, uint64_t offset) {
    int r = 0;
    for (; present && r == 0; present &= present - 1, offset += SECTION_BYTES) {
        struct cursor entry = window_at(&file->file, offset, SECTION_BYTES, 0);
        struct cursor section = take_section(file, &entry);
        r = section.failed
                ? source_cut_off(file->source, file->file.size)
                : perf_header_add_feature(file, (uint64_t)__builtin_ctzll(present), section);
    }
    return r;
}

static int read_events(struct perf_file *file, struct cursor *header) {
    uint64_t entry_bytes = cursor_fixed(header, 8);
    uint64_t start = cursor_fixed(&(struct cursor){.rest = header->rest}, 8);
    AUTO(buffer) struct buffer list = {0};
    int r = buffer_sink(&list, take_section(file, header).rest);
    if (r == 0 && list.size == 0)
        return source_damaged(file->source, 24, "the list of events is not within the file");
    for (struct cursor in = cursor_over(buffer_span(&list)); in.rest.size > 0 && r == 0;) {
        uint64_t place = start + list.size - in.rest.size;
        struct span attributes = cursor_take(&in, entry_bytes - SECTION_BYTES);
        struct cursor ids = take_section(file, &in);
        r = add_event(file, ids.failed ? (struct span){0} : attributes, ids.rest, place);
    }
    return r;
}

int perf_header_read(struct perf_file *file, uint64_t *ret_start, uint64_t *ret_end) {
    struct source *source = file->source;
    uint8_t header[FILE_HEADER_BYTES];
    struct cursor in = window_at(&file->file, 0, sizeof(header), 0);
    cursor_copy(&in, header, sizeof(header));
    if (in.failed)
        return source_damaged(source, file->file.size, "the file ends within perf's header");
    in = cursor_at((struct span){header, sizeof(header)}, 8);
    uint64_t header_bytes = cursor_fixed(&in, 8);
    if (header_bytes != FILE_HEADER_BYTES)
        return source_damaged(source, 8, "perf's header has %" PRIu64 " bytes, not 16 or 104",
                              header_bytes);
    int r = read_events(file, &in);
    *ret_start = cursor_fixed(&in, 8);
    uint64_t data_bytes = cursor_fixed(&in, 8);
    cursor_take(&in, 16);
    if (r == 0 &&
        (*ret_start < FILE_HEADER_BYTES || *ret_start > INT64_MAX || data_bytes > INT64_MAX))
        return source_damaged(source, 40, "the place of the data is impossible");
    if (r == 0 && data_bytes == 0)
        draft_warn_of_source(source->draft, "perf was killed before it could finish the file");
    if (r < 0 || data_bytes == 0)
        return r;
    *ret_end = *ret_start + data_bytes;
    return *ret_end > file->file.size ? 0 : read_features(file, cursor_fixed(&in, 8), *ret_end);
}
