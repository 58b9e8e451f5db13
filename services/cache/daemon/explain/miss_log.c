#include "services/cache/daemon/explain/miss_log.h"
#include "libs/base/lock.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/action/layout.h"

#define OLD_FILE MISSES_FILE ".old"
#define MAX_WAIT_NS (4 * NS_PER_SECOND)

static const char head[9] = "KILNMISS\1";

enum {
    MAX_FILE_BYTES = 4 << 20,
};

static void append(struct miss_log *log, struct span record) {
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    AUTO(fd) int fd = openat(log->dir_fd, MISSES_FILE, flags, 0600);
    if (fd < 0 && directory_create(log->dir_fd, CACHE_DIR, 0700) == 0)
        fd = openat(log->dir_fd, MISSES_FILE, flags, 0600);
    if (fd >= 0 && fd_write_all(fd, record) == 0 && lseek(fd, 0, SEEK_END) >= MAX_FILE_BYTES)
        renameat(log->dir_fd, MISSES_FILE, log->dir_fd, OLD_FILE);
}

static void encode_body(const struct miss *miss, const struct result *result, struct buffer *out) {
    buffer_put_number(out, (uint64_t)clock_read_ns(CLOCK_REALTIME));
    miss_encode(miss, out);
    for (size_t i = 0; result && i < result->output_count && i < MAX_LOGGED_OUTPUTS; i++)
        if (strcmp(result->outputs[i].path, miss->output ?: "") != 0)
            buffer_put_string(out, result->outputs[i].path);
}

static void add_body(struct miss_log *log, const struct buffer *body) {
    struct checksum checksum = checksum_of(buffer_span(body));
    AUTO(buffer) struct buffer record = {0};
    buffer_append(&record, head, sizeof(head));
    buffer_put_sized(&record, buffer_span(body));
    buffer_append(&record, &checksum, sizeof(checksum));
    HOLD(&log->mutex);
    if (!body->failed && !record.failed)
        append(log, buffer_span(&record));
}

void miss_log_add(struct miss_log *log, const struct miss *miss, const struct result *result) {
    AUTO(buffer) struct buffer body = {0};
    encode_body(miss, result, &body);
    add_body(log, &body);
}

void miss_log_hold(struct miss_log *log, const struct miss *miss, const struct result *result,
                   struct buffer *ret_held) {
    encode_body(miss, result, ret_held);
    HOLD(&log->mutex);
    log->held_count++;
}

void miss_log_release(struct miss_log *log, struct span held_body, const struct cause *cause) {
    struct cursor in = cursor_over(held_body);
    AUTO(buffer) struct buffer body = {0};
    buffer_put_number(&body, cursor_number(&in));
    struct miss miss;
    miss_decode(&in, &miss);
    miss.cause = *cause;
    miss_encode(&miss, &body);
    buffer_append(&body, in.rest.data, in.rest.size);
    if (!in.failed)
        add_body(log, &body);
    HOLD(&log->mutex);
    log->held_count--;
    pthread_cond_broadcast(&log->released);
}

/* With the mutex held. */
static void await_held(struct miss_log *log) {
    int64_t deadline_ns = clock_monotonic_ns() + MAX_WAIT_NS;
    while (log->held_count > 0 && condition_wait_until(&log->released, &log->mutex, deadline_ns))
        continue;
}

void miss_log_clear(struct miss_log *log) {
    pthread_mutex_lock(&log->mutex);
    await_held(log);
    unlinkat(log->dir_fd, OLD_FILE, 0);
    unlinkat(log->dir_fd, MISSES_FILE, 0);
    pthread_mutex_unlock(&log->mutex);
}

static bool decode(struct span rest, struct logged_miss *ret) {
    struct cursor in = cursor_over(rest);
    struct span body = cursor_sized(&in);
    struct checksum checksum;
    cursor_copy(&in, &checksum, sizeof(checksum));
    if (in.failed || !checksum_equal(checksum, checksum_of(body)))
        return false;
    in = cursor_over(body);
    ret->time_ns = cursor_number(&in);
    miss_decode(&in, &ret->miss);
    ret->outputs[0] = ret->miss.output;
    ret->output_count = ret->miss.output[0] != '\0';
    while (!cursor_is_done(&in) && ret->output_count < ARRAY_SIZE(ret->outputs))
        ret->outputs[ret->output_count++] = cursor_string(&in);
    return !in.failed;
}

int miss_log_visit(struct miss_log *log, miss_visitor *visit, void *context) {
    AUTO(buffer) struct buffer text = {0};
    pthread_mutex_lock(&log->mutex);
    await_held(log);
    file_read(log->dir_fd, OLD_FILE, 2 * MAX_FILE_BYTES, &text);
    file_read(log->dir_fd, MISSES_FILE, 4 * MAX_FILE_BYTES, &text);
    pthread_mutex_unlock(&log->mutex);
    if (text.failed)
        return -ENOMEM;
    for (size_t done = 0; done < text.size;) {
        const uint8_t *at = memmem(text.data + done, text.size - done, head, sizeof(head));
        if (!at)
            break;
        done = (size_t)(at - text.data) + sizeof(head);
        struct logged_miss logged;
        if (!decode((struct span){text.data + done, text.size - done}, &logged))
            continue;
        int r = visit(context, &logged);
        if (r < 0)
            return r;
    }
    return 0;
}
