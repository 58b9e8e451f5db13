/* The latest activity of the lanes, in a ring. Safe for any thread. */
#pragma once

#include "services/gpu/runtime/failure.h"

struct trace_label {
    char text[44];
};

struct trace_event {
    int64_t start_ns; /* on the monotonic clock */
    int64_t end_ns;
    uint64_t bytes;
    enum kiln_gpu_lane lane;
    struct trace_label label;
};

/* Cut short, and fit to stand between quotes. */
struct trace_label trace_label_of(const char *text);

struct trace;
int trace_new(uint32_t capacity, struct trace **ret);
void trace_free(struct trace *trace); /* accepts NULL */
void trace_add(struct trace *trace, const struct trace_event *event);
