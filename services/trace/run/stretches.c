#include "services/trace/run/stretches.h"

static int compare_stretches(const void *left, const void *right) {
    return COMPARE(((const struct stretch *)left)->start_ns,
                   ((const struct stretch *)right)->start_ns);
}

uint64_t stretches_cover_ns(stretch_vector *stretches) {
    vector_sort(stretches, compare_stretches);
    uint64_t total_ns = 0, reached_ns = 0;
    VECTOR_EACH (stretch, stretches) {
        if (stretch->end_ns <= reached_ns)
            continue;
        total_ns +=
            stretch->end_ns - (stretch->start_ns > reached_ns ? stretch->start_ns : reached_ns);
        reached_ns = stretch->end_ns;
    }
    return total_ns;
}
