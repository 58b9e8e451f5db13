/* The costs in clang's -ftime-trace: of each file, header, template and function. */
#pragma once

#include "services/trace/sources/source.h"

/* Zero is an empty one. AUTO(time_trace) releases one. */
struct time_trace {
    bool is_clangs; /* as opposed to any trace that has an event of one of clang's names */

    /* Private. */
    VECTOR(struct step {
        uint64_t start_ns;
        uint64_t end_ns;
        uint32_t thread;
        uint32_t order;
        enum cost_kind kind;
        uint32_t detail; /* in `details` */
    })
    steps;
    struct string_table details;
    uint32_t module;
    uint64_t wall_ns;
};
void time_trace_cleanup(struct time_trace *trace);

/* Takes any complete event, in the file's order, with the "detail" of its arguments. */
int time_trace_add(struct time_trace *trace, struct span name, struct span detail, uint32_t thread,
                   uint64_t start_ns, uint64_t end_ns);
/* Adds the costs and the compile to the draft. */
int time_trace_finish(struct time_trace *trace, struct source *source);
