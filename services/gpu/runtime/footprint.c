#include "services/gpu/runtime/footprint.h"

#include <sys/param.h>

#include "libs/base/vector.h"

static int compare_touches(const void *first, const void *second) {
    const struct touch *a = first, *b = second;
    return COMPARE(b->writes, a->writes)
               ?: COMPARE((uintptr_t)a->buffer, (uintptr_t)b->buffer)
               ?: COMPARE(a->start, b->start);
}

struct footprint footprint_of(struct touch *touches, size_t count) {
    if (count > 1)
        qsort(touches, count, sizeof(*touches), compare_touches);
    size_t kept = 0;
    size_t write_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct touch *last = &touches[kept ? kept - 1 : 0];
        if (kept && last->writes == touches[i].writes && last->buffer == touches[i].buffer &&
            last->end >= touches[i].start) {
            last->end = MAX(last->end, touches[i].end);
        } else {
            write_count += touches[i].writes;
            touches[kept++] = touches[i];
        }
    }
    return (struct footprint){touches, write_count, touches + write_count, kept - write_count};
}

static bool is_before(const struct touch *a, const struct touch *b) {
    return a->buffer == b->buffer ? a->end <= b->start
                                  : (uintptr_t)a->buffer < (uintptr_t)b->buffer;
}

static bool lists_meet(const struct touch *a, size_t a_count, const struct touch *b,
                       size_t b_count) {
    for (size_t i = 0, j = 0; i < a_count && j < b_count;) {
        if (is_before(&a[i], &b[j]))
            i += COUNT_LEADING(k, a_count - i, is_before(&a[i + k], &b[j]));
        else if (is_before(&b[j], &a[i]))
            j += COUNT_LEADING(k, b_count - j, is_before(&b[j + k], &a[i]));
        else
            return true;
    }
    return false;
}

bool footprints_conflict(const struct footprint *a, const struct footprint *b) {
    return lists_meet(a->writes, a->write_count, b->writes, b->write_count) ||
           lists_meet(a->writes, a->write_count, b->reads, b->read_count) ||
           lists_meet(a->reads, a->read_count, b->writes, b->write_count);
}

bool footprint_has(const struct footprint *footprint, const struct kiln_gpu_buffer *buffer) {
    struct touch whole = {(struct kiln_gpu_buffer *)buffer, 0, UINT64_MAX, true};
    return footprints_conflict(footprint, &(struct footprint){&whole, .write_count = 1});
}
