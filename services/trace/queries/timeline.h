/* The calls of a thread at a resolution: those that run at the middle of a step. The cost depends
 * on the number of steps, and not on that of the events: see sketch.h. */
#pragma once

#include "services/trace/queries/view.h"

struct timeline_call {
    uint64_t start_ns;
    uint64_t end_ns;
    uint32_t depth;
    uint32_t function;
};
typedef int timeline_sink(void *context, const struct timeline_call *call);

/* Set the first seven, and leave the rest zero. AUTO(timeline) releases one. */
struct timeline {
    const struct view *view;
    uint64_t start_ns;
    uint64_t end_ns; /* later than the start */
    uint32_t step_count;
    uint32_t max_depth;
    timeline_sink *sink;
    void *context;

    /* Private. */
    VECTOR(uint32_t) visible_nodes; /* for each node, its ancestor within `max_depth` */
    VECTOR(uint32_t) path;
    VECTOR(struct timeline_frame {
        uint64_t start_ns;
        uint32_t function;
    })
    stack;
    size_t shown_count; /* of the stack's outer frames */
};

int timeline_add_thread(struct timeline *timeline, const struct thread *thread, struct error *err);
void timeline_cleanup(struct timeline *timeline);
