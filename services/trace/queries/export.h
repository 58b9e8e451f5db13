/* A run in other tools' formats. */
#pragma once

#include "services/trace/queries/view.h"

/* Set all but `text`. AUTO(exporter) releases one. */
struct exporter {
    const struct view *view;
    span_sink *sink;
    void *context;
    struct error *err;
    struct buffer text; /* what the sink has not had yet */
};
void exporter_cleanup(struct exporter *exporter);

int export_chrome(struct exporter *exporter);
int export_speedscope(struct exporter *exporter);
int export_pprof(struct exporter *exporter);
int export_folded(struct exporter *exporter);

/* --- For the formats. */

enum {
    /* In a list of whole stacks, deeper frames count as the own time of this one. */
    MAX_EXPORTED_DEPTH = 1024,
};

/* Passes the text on once there is enough of it, or at the end. */
int exporter_flush(struct exporter *exporter, bool is_last);

/* Calls `visit` with the functions of each stack that has weight of its own, outermost first. */
typedef int stack_visitor(void *context, const uint32_t *functions, size_t depth, uint64_t count,
                          uint64_t weight);
int exporter_visit_stacks(struct exporter *exporter, stack_visitor *visit, void *context);

/* Calls `visit` for the thread's entries, and for one exit of each: they nest. */
typedef void call_visitor(void *context, enum event_kind kind, uint32_t function, uint64_t time_ns);
int exporter_visit_calls(struct exporter *exporter, const struct thread *thread,
                         call_visitor *visit, void *context);
