#include "services/gateway/farm/figures.h"

#include <sys/param.h>

#include "libs/base/text.h"

/* By the names of fields. Any other number is a counter. */
static const char *const in_storage[] = {
    "run_count",         "run_bytes", "max_run_bytes", "profile_count", "profile_bytes",
    "max_profile_bytes", NULL};
static const char *const limits[] = {"max_*", NULL};
static const char *const peaks[] = {"peak_bytes", NULL};
static const char *const gauges[] = {"size_bytes",
                                     "command_count",
                                     "artifact_count",
                                     "pending_*",
                                     "object_count",
                                     "live_bytes",
                                     "budget_bytes",
                                     "free_bytes",
                                     "reserved_bytes",
                                     "blob_bytes",
                                     "pinned_bytes",
                                     "blob_count",
                                     "session_count",
                                     "active_call_count",
                                     "uptime_ns",
                                     "resident_bytes",
                                     NULL};
/* Rows of a list that agree in such a field are one. Lists without are joined. */
static const char *const keys[] = {"reason", "url", "path", "max_ns", NULL};

enum figure_kind figure_kind_of(const ProtobufCFieldDescriptor *field) {
    if (text_matches_any(field->name, peaks))
        return FIGURE_PEAK;
    return text_matches_any(field->name, gauges) || text_matches_any(field->name, limits) ||
                   text_matches_any(field->name, in_storage)
               ? FIGURE_GAUGE
               : FIGURE_COUNTER;
}

bool figure_read(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                 uint64_t *ret) {
    if (field->label == PROTOBUF_C_LABEL_REPEATED ||
        (field->type != PROTOBUF_C_TYPE_UINT64 && field->type != PROTOBUF_C_TYPE_UINT32))
        return false;
    *ret = field->type == PROTOBUF_C_TYPE_UINT64 ? FIELD(uint64_t, message, field)
                                                 : FIELD(uint32_t, message, field);
    return true;
}

static bool uses_s3(const ProtobufCMessage *message) {
    char **backend = message_text(message, "backend");
    return backend && strcmp(*backend, "s3") == 0;
}

static uint64_t add_numbers(const ProtobufCFieldDescriptor *field,
                            const ProtobufCMessage *const *parts, size_t count) {
    bool is_peak = text_matches_any(field->name, peaks) || text_matches_any(field->name, keys);
    bool is_stored = text_matches_any(field->name, in_storage);
    uint64_t sum = 0, greatest = 0, value = 0;
    for (size_t i = 0; i < count; i++) {
        figure_read(parts[i], field, &value);
        if (value == 0 && text_matches_any(field->name, limits))
            return 0;
        if (is_peak || (is_stored && uses_s3(parts[i])))
            greatest = MAX(greatest, value);
        else
            sum += value;
    }
    return sum + greatest;
}

static char *add_texts(const ProtobufCFieldDescriptor *field, const ProtobufCMessage *const *parts,
                       size_t count) {
    char *text = "";
    for (size_t i = 0; i < count; i++) {
        char *own = FIELD(char *, parts[i], field);
        if (*own && *text && strcmp(own, text) != 0)
            return "mixed";
        text = *own ? own : text;
    }
    return text;
}

static bool is_same_row(const ProtobufCMessage *a, const ProtobufCMessage *b) {
    const ProtobufCFieldDescriptor *key = a->descriptor->fields;
    if (!text_matches_any(key->name, keys))
        return false;
    return key->type == PROTOBUF_C_TYPE_STRING
               ? strcmp(FIELD(char *, a, key), FIELD(char *, b, key)) == 0
               : FIELD(uint64_t, a, key) == FIELD(uint64_t, b, key);
}

/* In place: each group of rows that agree gives way to its sum. Returns how many are left. */
static ssize_t join_rows(struct arena *arena, const ProtobufCMessage **rows, size_t count) {
    const ProtobufCMessage **group = arena_new_array(arena, count + 1, sizeof(void *));
    size_t kept = 0;
    for (size_t first = 0; first < count && group; first++) {
        if (!rows[first])
            continue;
        size_t size = 1;
        group[0] = rows[first];
        for (size_t i = first + 1; i < count; i++)
            if (rows[i] && is_same_row(group[0], rows[i]))
                group[size++] = MOVE(rows[i]);
        if (!(rows[kept++] = size == 1 ? group[0] : figures_add_up(arena, group, size)))
            return -ENOMEM;
    }
    return group ? (ssize_t)kept : -ENOMEM;
}

static bool add_messages(struct arena *arena, const ProtobufCFieldDescriptor *field,
                         const ProtobufCMessage *const *parts, size_t count,
                         ProtobufCMessage *sum) {
    bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
    size_t row_count = 0;
    for (size_t i = 0; i < count; i++)
        row_count += is_list ? FIELD_COUNT(parts[i], field) : 1;
    const ProtobufCMessage **rows = arena_new_array(arena, row_count + 1, sizeof(void *));
    row_count = 0;
    for (size_t i = 0; i < count && rows; i++) {
        void *member = FIELD(void *, parts[i], field);
        for (size_t j = 0; j < (is_list ? FIELD_COUNT(parts[i], field) : member != NULL); j++)
            rows[row_count++] = is_list ? ((void **)member)[j] : member;
    }
    if (!rows || row_count == 0)
        return rows;
    if (!is_list)
        return (FIELD(void *, sum, field) = figures_add_up(arena, rows, row_count));
    ssize_t left = join_rows(arena, rows, row_count);
    FIELD(void *, sum, field) = rows;
    FIELD_COUNT(sum, field) = (size_t)MAX(left, 0);
    return left >= 0;
}

ProtobufCMessage *figures_add_up(struct arena *arena, const ProtobufCMessage *const *parts,
                                 size_t count) {
    ProtobufCMessage *sum = count ? message_new(arena, parts[0]->descriptor) : NULL;
    for (unsigned i = 0; sum && i < sum->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &sum->descriptor->fields[i];
        if (field->type == PROTOBUF_C_TYPE_MESSAGE &&
            !add_messages(arena, field, parts, count, sum))
            return NULL;
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            continue;
        if (field->type == PROTOBUF_C_TYPE_UINT64)
            FIELD(uint64_t, sum, field) = add_numbers(field, parts, count);
        if (field->type == PROTOBUF_C_TYPE_UINT32)
            FIELD(uint32_t, sum, field) =
                (uint32_t)MIN(add_numbers(field, parts, count), UINT32_MAX);
        if (field->type == PROTOBUF_C_TYPE_STRING)
            FIELD(char *, sum, field) = add_texts(field, parts, count);
        for (size_t j = 0; j < count && field->type == PROTOBUF_C_TYPE_BOOL; j++)
            FIELD(protobuf_c_boolean, sum, field) |= FIELD(protobuf_c_boolean, parts[j], field);
    }
    return sum;
}
