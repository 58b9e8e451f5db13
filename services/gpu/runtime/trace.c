#include "services/gpu/runtime/trace.h"

#include <inttypes.h>
#include <stdio.h>

#include "libs/base/buffer.h"
#include "libs/base/lock.h"
#include "libs/base/utf8.h"
#include "libs/base/vector.h"
#include "services/gpu/runtime/runtime.h"

enum {
    PIECE_BYTES = 256 << 10,
};

struct trace {
    pthread_mutex_t lock;
    uint32_t capacity;
    uint64_t added_count;
    struct trace_event events[];
};

struct trace_label trace_label_of(const char *text) {
    struct trace_label label;
    snprintf(label.text, sizeof(label.text), "%s", text);
    utf8_repair(label.text);
    for (char *c = label.text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
            *c = '?';
    return label;
}

int trace_new(uint32_t capacity, struct trace **ret) {
    struct trace *trace = malloc(sizeof(*trace) + capacity * sizeof(*trace->events));
    if (!trace)
        return fail_for_memory();
    *trace = (struct trace){PTHREAD_MUTEX_INITIALIZER, .capacity = capacity};
    *ret = trace;
    return 0;
}

void trace_free(struct trace *trace) {
    free(trace);
}

void trace_add(struct trace *trace, const struct trace_event *event) {
    HOLD(&trace->lock);
    trace->events[trace->added_count++ % trace->capacity] = *event;
}

/* A copy, so that a slow reader holds up no lane. */
static struct trace_event *copy_events(struct trace *trace, size_t *ret_count,
                                       uint64_t *ret_dropped_count) {
    struct trace_event *events = malloc(trace->capacity * sizeof(*events));
    if (!events)
        return NULL;
    HOLD(&trace->lock);
    *ret_count = trace->added_count < trace->capacity ? trace->added_count : trace->capacity;
    *ret_dropped_count = trace->added_count - *ret_count;
    return memcpy(events, trace->events, *ret_count * sizeof(*events));
}

static int compare_ends(const void *a, const void *b) {
    return COMPARE(((const struct trace_event *)a)->end_ns,
                   ((const struct trace_event *)b)->end_ns);
}

static void print_event(struct buffer *out, const struct trace_event *event, int64_t start_ns) {
    int64_t duration_ns = event->end_ns - start_ns;
    buffer_printf(out,
                  ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"name\":\"%s\",\"ts\":%" PRId64
                  ".%03d,\"dur\":%" PRId64 ".%03d,\"args\":{\"bytes\":%" PRIu64 "}}",
                  event->lane + 1, event->label.text, start_ns / 1000, (int)(start_ns % 1000),
                  duration_ns / 1000, (int)(duration_ns % 1000), event->bytes);
}

static void print_start(struct buffer *out, const char *device, uint64_t dropped_count) {
    buffer_printf(out,
                  "{\"otherData\":{\"dropped_events\":%" PRIu64 "},\"traceEvents\":[\n"
                  "{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"%s\"}}",
                  dropped_count, trace_label_of(device).text);
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++)
        buffer_printf(out,
                      ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"thread_name\","
                      "\"args\":{\"name\":\"%s\"}}",
                      lane + 1, gpu_lane_name(lane));
}

int kiln_gpu_export_trace(struct kiln_gpu *gpu,
                          int (*sink)(void *context, const void *data, size_t size),
                          void *context) {
    size_t count;
    uint64_t dropped_count;
    AUTO(memory)
    struct trace_event *events = copy_events(gpu->books->trace, &count, &dropped_count);
    if (!events)
        return fail_for_memory();
    qsort(events, count, sizeof(*events), compare_ends);
    AUTO(buffer) struct buffer out = {0};
    print_start(&out, gpu->adapter.info.name, dropped_count);
    /* A lane does one thing at a time: what was given to it earlier had to wait until then. */
    int64_t free_ns[KILN_GPU_LANE_COUNT] = {0};
    for (size_t i = 0; i <= count; i++) {
        if (i < count) {
            int64_t start_ns = MOVE_LEAVING(free_ns[events[i].lane], events[i].end_ns);
            print_event(&out, &events[i],
                        start_ns > events[i].start_ns ? start_ns : events[i].start_ns);
        } else {
            buffer_printf(&out, "\n]}\n");
        }
        if (out.failed)
            return fail_for_memory();
        if (i < count && out.size < PIECE_BYTES)
            continue;
        int r = sink(context, out.data, MOVE_LEAVING(out.size, 0));
        if (r < 0)
            return fail(r, "write the trace: %s", strerror(-r));
    }
    return 0;
}
