/* One of a run's profiles, with what turns its weights into time. */
#pragma once

#include "services/trace/run/messages.h"
#include "services/trace/run/tracks.h"

struct view {
    const TRACE(Run) *summary;
    const struct run *run;
    const struct tracks *tracks;
    const struct profile *profile;
    const TRACE(SampledEvent) *event; /* NULL for a run of entries and exits */
};

/* Given the first three, chooses the profile. An empty name is the default. */
int view_choose(struct view *view, const char *event, struct error *err);

static inline uint64_t view_ns(const struct view *view, uint64_t weight) {
    return !view->event || view->event->ns_per_weight == 1
               ? weight
               : (uint64_t)((double)weight * view->event->ns_per_weight);
}

/* Thread ids that a client wants; with none, it wants all. */
struct thread_filter {
    struct id_map ids;
};
int thread_filter_init(struct thread_filter *filter, const uint64_t *ids, size_t count);
void thread_filter_cleanup(struct thread_filter *filter);

static inline bool thread_filter_has(const struct thread_filter *filter,
                                     const struct thread *thread) {
    return filter->ids.count == 0 || id_map_find(&filter->ids, thread->id) != ID_NONE;
}
