#include "services/trace/queries/view.h"

#include "libs/base/cleanup.h"

int view_choose(struct view *view, const char *event, struct error *err) {
    const TRACE(Run) *summary = view->summary;
    AUTO(buffer) struct buffer names = {0};
    view->profile = view->run->profiles.items;
    for (size_t i = 0; i < summary->n_sampled_events; i++) {
        const char *name = summary->sampled_events[i]->name;
        buffer_printf(&names, "%s%s", i ? ", " : "", name);
        if (*event && strcmp(event, name) != 0)
            continue;
        view->event = summary->sampled_events[i];
        view->profile += i + 1;
        return 0;
    }
    if (!*event)
        return 0;
    return error_set(err, -EINVAL, "run %s has no samples of \"%.80s\"; it has %s", summary->id,
                     event, names.size ? (const char *)names.data : "none at all");
}

int thread_filter_init(struct thread_filter *filter, const uint64_t *ids, size_t count) {
    int r = 0;
    *filter = (struct thread_filter){0};
    for (size_t i = 0; i < count && r == 0; i++)
        r = id_map_set(&filter->ids, ids[i], 0);
    return r;
}

void thread_filter_cleanup(struct thread_filter *filter) {
    id_map_cleanup(&filter->ids);
}
