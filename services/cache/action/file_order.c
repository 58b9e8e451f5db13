#include "services/cache/action/file_order.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/vector.h"

struct timed_file {
    const char *path;
    int64_t then_ns;
    int64_t now_ns;
};

struct checksum file_order_status(int64_t mtime_ns) {
    struct checksum status = {0};
    memcpy(status.bytes, &mtime_ns, sizeof(mtime_ns));
    return status;
}

static int compare_files(const void *first, const void *second) {
    const struct timed_file *a = first;
    const struct timed_file *b = second;
    return COMPARE(a->then_ns, b->then_ns) ?: COMPARE(a->now_ns, b->now_ns);
}

/* `a` is the earlier by compare_files. */
static bool are_in_order(const struct timed_file *a, const struct timed_file *b) {
    return COMPARE(a->then_ns, b->then_ns) == COMPARE(a->now_ns, b->now_ns);
}

const char *file_order_difference(const struct input_set *set) {
    AUTO(vector) VECTOR(struct timed_file) files = {0};
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (!(input->flags & INPUT_ORDER_COUNTS))
            continue;
        struct stamp now;
        int64_t then_ns;
        memcpy(&then_ns, input->status.bytes, sizeof(then_ns));
        if (real_disk.look(input->path, &now) < 0 || now.mtime_ns > clock_read_ns(CLOCK_REALTIME) ||
            vector_add(&files, input->path, then_ns, now.mtime_ns) < 0)
            return input->path;
    }
    vector_sort(&files, compare_files);
    for (size_t i = 1; i < files.count; i++)
        if (!are_in_order(&files.items[i - 1], &files.items[i]))
            return files.items[i - 1].path;
    return NULL;
}
