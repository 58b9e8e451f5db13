#include "libs/build_log/log.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/text.h"
#include "libs/build_log/session.h"

/* The members of each record, as numbers and strings. */
#define BEGIN_MEMBERS(N, S) \
    N(time_ns) N(unix_ns) S(command) S(directory) N(core_count) N(memory_bytes) N(is_profiled)
#define START_MEMBERS(N, S) \
    N(id) N(time_ns) N(action) N(flags) S(tool) S(source) S(output) S(crate) S(package)
#define END_MEMBERS(N, S) \
    N(id)                 \
    N(time_ns)            \
    N(outcome)            \
    N(exit_status)        \
    N(flags)              \
    N(cpu_ns)             \
    N(peak_bytes)         \
    N(compile_ns)         \
    N(saved_ns)           \
    N(metadata_ns)        \
    N(output_bytes)       \
    N(debug_bytes)        \
    S(linker)             \
    S(cause_kind)         \
    S(cause_reason)       \
    S(cause_subject)      \
    S(cause_text)
#define FINISH_MEMBERS(N, S) N(time_ns) N(exit_status) N(is_interrupted) N(cpu_ns) N(oom_kill_count)

#define PUT_NUMBER(member) buffer_put_number(out, from->member);
#define PUT_STRING(member) build_log_put_text(out, mask, NULL, from->member ?: "");
#define GET_NUMBER(member) to.member = cursor_number(in);
#define GET_STRING(member) to.member = cursor_string(in);

size_t build_log_open_record(struct buffer *out, enum record_type type) {
    buffer_append(out, (uint8_t[RECORD_HEAD_BYTES]){RECORD_MARK, (uint8_t)type}, RECORD_HEAD_BYTES);
    return out->size;
}

void build_log_close_record(struct buffer *out, size_t start) {
    uint32_t size = (uint32_t)(out->size - start);
    out->failed |= out->size - start > MAX_RECORD_BYTES;
    buffer_append(out, &(uint32_t){~size}, sizeof(size));
    if (!out->failed)
        memcpy(out->data + start - sizeof(size), &size, sizeof(size));
}

void build_log_put_text(struct buffer *out, const struct mask *mask, const char *name,
                        const char *text) {
    uint8_t storage[512];
    AUTO(buffer) struct buffer copy = BUFFER_ON(storage);
    buffer_append(&copy, text, strlen(text) + 1);
    out->failed |= copy.failed;
    if (copy.failed)
        return;
    mask_in_place(mask, name, (char *)copy.data);
    buffer_put_string(out, (char *)copy.data);
}

void build_log_put_phases(struct buffer *out, const struct phases *phases) {
    const struct phases *from = phases;
    FIXED_PHASE_COUNTERS(PUT_NUMBER)
}

struct phases build_log_get_phases(struct cursor *in) {
    struct phases to = {0};
    FIXED_PHASE_COUNTERS(GET_NUMBER)
    return to;
}

void build_log_put_begin(struct buffer *out, const struct build_begin *begin) {
    const struct build_begin *from = begin;
    struct mask own;
    mask_init(&own, environ);
    const struct mask *mask = &own;
    buffer_printf(out, BUILD_LOG_MAGIC "%c", BUILD_LOG_VERSION);
    size_t body = build_log_open_record(out, RECORD_BEGIN);
    BEGIN_MEMBERS(PUT_NUMBER, PUT_STRING)
    build_log_close_record(out, body);
}

struct build_begin build_log_get_begin(struct cursor *in) {
    struct build_begin to;
    BEGIN_MEMBERS(GET_NUMBER, GET_STRING)
    return to;
}

void build_log_put_label(struct buffer *out, const char *key, const char *value) {
    struct mask mask;
    mask_init(&mask, environ);
    size_t body = build_log_open_record(out, RECORD_LABEL);
    build_log_put_text(out, &mask, NULL, key);
    build_log_put_text(out, &mask, key, value);
    build_log_close_record(out, body);
}

void build_log_put_start(struct buffer *out, const struct mask *mask,
                         const struct command_start *start) {
    const struct command_start *from = start;
    size_t body = build_log_open_record(out, RECORD_START);
    START_MEMBERS(PUT_NUMBER, PUT_STRING)
    PUT_NUMBER(pid)
    build_log_close_record(out, body);
}

struct command_start build_log_get_start(struct cursor *in) {
    struct command_start to;
    START_MEMBERS(GET_NUMBER, GET_STRING)
    to.pid = in->rest.size > 0 ? cursor_number(in) : 0;
    in->failed |= to.action >= ACTION_COUNT;
    return to;
}

void build_log_put_end(struct buffer *out, const struct mask *mask, const struct command_end *end) {
    const struct command_end *from = end;
    size_t body = build_log_open_record(out, RECORD_END);
    END_MEMBERS(PUT_NUMBER, PUT_STRING)
    build_log_put_phases(out, &end->phases);
    build_log_close_record(out, body);
}

struct command_end build_log_get_end(struct cursor *in) {
    struct command_end to;
    END_MEMBERS(GET_NUMBER, GET_STRING)
    to.phases = build_log_get_phases(in);
    in->failed |= to.outcome >= OUTCOME_COUNT;
    return to;
}

void build_log_put_finish(struct buffer *out, const struct build_finish *finish) {
    const struct build_finish *from = finish;
    size_t body = build_log_open_record(out, RECORD_FINISH);
    FINISH_MEMBERS(PUT_NUMBER, PUT_STRING)
    build_log_close_record(out, body);
}

struct build_finish build_log_get_finish(struct cursor *in) {
    struct build_finish to;
    FINISH_MEMBERS(GET_NUMBER, GET_STRING)
    return to;
}

int build_log_append(const char *directory, const struct buffer *records) {
    char path[PATH_MAX];
    int r = records->failed ? -ENOMEM : path_format(path, "%s/" BUILD_LOG_FILE, directory);
    if (r < 0)
        return r;
    AUTO(fd) int fd = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : write(fd, records->data, records->size);
    return size < 0 ? negative_errno() : (size_t)size < records->size ? -ENOSPC : 0;
}

int build_log_peek(struct span bytes, struct log_record *ret) {
    struct cursor in = cursor_over(bytes);
    uint64_t mark = cursor_fixed(&in, 1);
    ret->type = (enum record_type)cursor_fixed(&in, 1);
    uint64_t size = cursor_fixed(&in, 4);
    if (!in.failed && (mark != RECORD_MARK || size > MAX_RECORD_BYTES))
        return -EBADMSG;
    ret->size = RECORD_HEAD_BYTES + size + RECORD_TAIL_BYTES;
    ret->body = cursor_take(&in, size);
    bool is_framed = cursor_fixed(&in, RECORD_TAIL_BYTES) == (uint32_t)~size;
    return in.failed ? 0 : is_framed ? 1 : -EBADMSG;
}
