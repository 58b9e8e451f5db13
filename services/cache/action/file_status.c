#include "services/cache/action/file_status.h"

#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "services/cache/action/file_order.h"
#include "services/cache/action/ownership.h"

struct checksum file_status_of(const char *path, unsigned flags) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return (struct checksum){0};
    struct stamp all = flags & INPUT_STAMP_COUNTS ? stamp_from_stat(&status) : (struct stamp){0};
    uint64_t fields[] = {
        status.st_mode, status.st_uid, status.st_gid,          all.device,
        all.inode,      all.size,      (uint64_t)all.mtime_ns, (uint64_t)all.ctime_ns,
    };
    return checksum_of((struct span){fields, sizeof(fields)});
}

static struct stamp stamp_now(const char *path) {
    struct stamp stamp = {0};
    if (*path)
        real_disk.look(path, &stamp);
    else
        stamp.mtime_ns = clock_read_ns(CLOCK_REALTIME);
    return stamp;
}

/* A compiler goes by whole seconds. */
static int64_t second_of(const struct input *input, bool looks_again) {
    return (looks_again ? stamp_now(input->path) : input->stamp).mtime_ns / NS_PER_SECOND;
}

static struct checksum describe_order(const struct input_set *set, bool looks_again) {
    AUTO(buffer) struct buffer sources = {0};
    const struct input *end = set->inputs + set->count;
    for (const struct input *source = set->inputs; source < end; source++)
        if (source->flags & INPUT_MAY_NAME_UNREAD)
            buffer_append(&sources, &(int64_t){second_of(source, looks_again)}, sizeof(int64_t));
    if (sources.size == 0)
        return (struct checksum){{sources.failed}};
    const int64_t *seconds = (const int64_t *)sources.data;
    struct checksum_stream order;
    checksum_stream_start(&order);
    for (const struct input *unread = set->inputs; unread < end; unread++) {
        if (!(unread->flags & INPUT_IS_UNREAD))
            continue;
        int64_t second = second_of(unread, looks_again);
        for (size_t i = 0; i < sources.size / sizeof(*seconds); i++)
            checksum_stream_add(&order, (struct span){&(bool){second > seconds[i]}, sizeof(bool)});
    }
    return checksum_stream_finish(&order);
}

struct checksum file_status_unread_order(const struct input_set *set) {
    return describe_order(set, false);
}

static unsigned relate(const struct stamp *a, const struct stamp *b) {
    return (a->mtime_ns > b->mtime_ns) | (a->mtime_ns < b->mtime_ns) << 1 |
           stamp_same_file(a, b) << 2;
}

void file_status_compare(const char *first, const struct stamp *first_stamp, const char *second,
                         const struct stamp *second_stamp, struct buffer *out) {
    buffer_put_string(out, first);
    buffer_put_string(out, second);
    struct stamp now = stamp_now("");
    buffer_put_number(out, relate(*first ? first_stamp : &now, *second ? second_stamp : &now));
}

static const char *differing_comparison(struct span comparisons) {
    struct cursor in = cursor_over(comparisons);
    while (!cursor_is_done(&in)) {
        const char *path = cursor_string(&in);
        struct stamp first = stamp_now(path);
        const char *other = cursor_string(&in);
        struct stamp second = stamp_now(other);
        if (cursor_number(&in) != relate(&first, &second) || in.failed)
            return *path ? path : other;
    }
    return NULL;
}

const char *file_status_difference(const struct input_set *set) {
    const char *unread = NULL;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        unread = input->flags & INPUT_IS_UNREAD ? input->path : unread;
        if ((input->flags & INPUT_OWNER_COUNTS) &&
            !checksum_equal(file_status_of(input->path, input->flags), input->status))
            return input->path;
        if (!ownership_matches(input))
            return input->path;
    }
    if (unread && !checksum_equal(describe_order(set, true), set->unread_order))
        return unread;
    return set->is_step ? file_order_difference(set) : differing_comparison(set->comparisons);
}
