#include "services/cache/action/protocol.h"

#include <fcntl.h>
#include <linux/stat.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libs/base/error.h"
#include "libs/base/text.h"

struct frame_header {
    char magic[2];
    uint8_t version;
    uint8_t type;
    uint32_t size;
};

/* After a call that failed: 0 to try again, or the error. */
static int await_retry(struct channel *channel, short events) {
    if (errno == EINTR)
        return 0;
    return errno == EAGAIN ? channel->wait(channel, events) : negative_errno();
}

int channel_send(struct channel *channel, enum frame_type type, struct span body) {
    if (body.size > MAX_FRAME_BYTES)
        return -EMSGSIZE;
    struct frame_header header = {"KC", PROTOCOL_VERSION, (uint8_t)type, (uint32_t)body.size};
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)body.data, body.size}};
    while (parts[0].iov_len + parts[1].iov_len > 0) {
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
        ssize_t sent = sendmsg(channel->fd, &message, MSG_NOSIGNAL);
        int r = sent < 0 ? await_retry(channel, POLLOUT) : 0;
        if (r < 0)
            return r;
        for (struct iovec *part = parts; sent > 0 && part < parts + 2; part++) {
            size_t step = (size_t)sent < part->iov_len ? (size_t)sent : part->iov_len;
            *part = (struct iovec){(char *)part->iov_base + step, part->iov_len - step};
            sent -= (ssize_t)step;
        }
    }
    return 0;
}

static int receive_exactly(struct channel *channel, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = read(channel->fd, (char *)data + done, size - done);
        if (count == 0)
            return -EPIPE;
        int r = count < 0 ? await_retry(channel, POLLIN) : 0;
        if (r < 0)
            return r;
        if (count > 0)
            done += (size_t)count;
    }
    return 0;
}

int channel_receive(struct channel *channel, struct buffer *body) {
    struct frame_header header = {0};
    int r = receive_exactly(channel, &header, sizeof(header));
    if (r < 0)
        return r;
    if (header.magic[0] != 'K' || header.magic[1] != 'C' || header.version != PROTOCOL_VERSION)
        return -EPROTO;
    if (header.size > MAX_FRAME_BYTES)
        return -EMSGSIZE;
    body->size = 0;
    void *room = buffer_reserve(body, header.size);
    r = room ? receive_exactly(channel, room, header.size) : -ENOMEM;
    if (r < 0)
        return r;
    body->size = header.size;
    return header.type;
}

int view_of_self(struct view *ret) {
    /* Each mount namespace has its own copy of the root's mount, under another id. */
    struct statx root;
    if (syscall(SYS_statx, AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &root) < 0)
        return negative_errno();
    if (!(root.stx_mask & STATX_MNT_ID))
        return -ENOSYS;
    *ret = (struct view){root.stx_mnt_id, root.stx_ino};
    return 0;
}

void query_encode(const struct query *query, struct buffer *out) {
    buffer_append(out, &query->view, sizeof(query->view));
    buffer_append(out, &query->conditions, sizeof(query->conditions));
    buffer_put_number(out, query->discards_text);
    buffer_put_number(out, query->wants_inputs);
    buffer_put_sized(out, query->command);
    buffer_put_sized(out, query->environment);
    buffer_put_string(out, query->operand ?: "");
    buffer_put_sized(out, query->input);
    buffer_put_number(out, query->command_id);
    buffer_put_string(out, query->build_directory ?: "");
    buffer_put_sized(out, query->outer_steps);
}

struct query query_decode(struct cursor *in) {
    struct query query = {0};
    cursor_copy(in, &query.view, sizeof(query.view));
    cursor_copy(in, &query.conditions, sizeof(query.conditions));
    query.discards_text = cursor_number(in);
    query.wants_inputs = cursor_number(in);
    query.command = cursor_sized(in);
    query.environment = cursor_sized(in);
    query.operand = cursor_string(in);
    query.input = cursor_sized(in);
    query.command_id = cursor_number(in);
    query.build_directory = cursor_string(in);
    query.outer_steps = cursor_sized(in);
    return query;
}

const char *query_directory(const struct query *query) {
    struct cursor in = cursor_over(query->command);
    cursor_string(&in);
    return cursor_string(&in);
}

bool query_locate_operand(const struct query *query, char *ret) {
    if (!query->operand || !*query->operand)
        return false;
    if (*query->operand == '/')
        return path_format(ret, "%s", query->operand) == 0;
    return path_format(ret, "%s/%s", query_directory(query), query->operand) == 0;
}

void miss_encode(const struct miss *miss, struct buffer *out) {
    buffer_put_string(out, miss->tool ?: "");
    buffer_put_string(out, miss->source ?: "");
    buffer_put_string(out, miss->output ?: "");
    cause_encode(&miss->cause, out);
    buffer_put_number(out, miss->duration_ns);
}

void miss_decode(struct cursor *in, struct miss *ret) {
    ret->tool = cursor_string(in);
    ret->source = cursor_string(in);
    ret->output = cursor_string(in);
    cause_decode(in, &ret->cause);
    ret->duration_ns = cursor_number(in);
}

void search_encode(const struct search *search, struct buffer *out) {
    query_encode(&search->query, out);
    buffer_put_sized(out, search->portable_command);
    roots_encode(&search->roots, out);
    buffer_put_string(out, search->subject ?: "");
    buffer_put_string(out, search->output ?: "");
    buffer_put_number(out, search->is_read_only);
    buffer_put_sized(out, search->output_allowlist);
    buffer_put_string(out, search->path_flag ?: "");
    buffer_put_number(out, search->has_terminal_width);
}

struct search search_decode(struct cursor *in) {
    struct search search = {.query = query_decode(in)};
    search.portable_command = cursor_sized(in);
    roots_decode(in, NULL, &search.roots);
    search.subject = cursor_string(in);
    search.output = cursor_string(in);
    search.is_read_only = cursor_number(in);
    search.output_allowlist = cursor_sized(in);
    search.path_flag = cursor_string(in);
    search.has_terminal_width = cursor_number(in);
    return search;
}

void record_encode(const struct record *record, struct buffer *out) {
    search_encode(&record->search, out);
    miss_encode(&record->miss, out);
    buffer_put_number(out, (uint64_t)record->start_ns);
    buffer_put_number(out, record->run_id);
    buffer_put_sized(out, record->observation);
    for (int i = 0; i < STREAM_COUNT; i++)
        buffer_put_sized(out, record->streams[i]);
    buffer_put_number(out, record->compiler_exec_ns);
    buffer_put_number(out, record->include_scan_ns);
    buffer_put_number(out, record->elapsed_ns);
    buffer_put_number(out, record->may_link);
    buffer_put_number(out, record->reads_input);
}

void record_decode(struct cursor *in, struct record *ret) {
    ret->search = search_decode(in);
    miss_decode(in, &ret->miss);
    ret->start_ns = (int64_t)cursor_number(in);
    ret->run_id = cursor_number(in);
    ret->observation = cursor_sized(in);
    for (int i = 0; i < STREAM_COUNT; i++)
        ret->streams[i] = cursor_sized(in);
    ret->compiler_exec_ns = cursor_number(in);
    ret->include_scan_ns = cursor_number(in);
    ret->elapsed_ns = cursor_number(in);
    ret->may_link = cursor_number(in);
    ret->reads_input = cursor_number(in);
}

void audit_report_encode(const struct audit_report *report, struct buffer *out) {
    search_encode(&report->search, out);
    buffer_append(out, &report->result, sizeof(report->result));
    miss_encode(&report->miss, out);
    buffer_put_number(out, report->will_be_stored);
}

void audit_report_decode(struct cursor *in, struct audit_report *ret) {
    ret->search = search_decode(in);
    cursor_copy(in, &ret->result, sizeof(ret->result));
    miss_decode(in, &ret->miss);
    ret->will_be_stored = cursor_number(in);
}

void build_notice_encode(const struct build_notice *notice, struct buffer *out) {
    buffer_put_string(out, notice->directory);
    buffer_put_string(out, notice->job);
    buffer_put_string(out, notice->branch);
    buffer_put_sized(out, notice->environment);
}

struct build_notice build_notice_decode(struct cursor *in) {
    struct build_notice notice;
    notice.directory = cursor_string(in);
    notice.job = cursor_string(in);
    notice.branch = cursor_string(in);
    notice.environment = cursor_sized(in);
    const char *text = notice.environment.data;
    in->failed |= notice.environment.size > 0 && text[notice.environment.size - 1] != '\0';
    return notice;
}
