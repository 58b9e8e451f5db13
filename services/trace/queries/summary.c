#include "services/trace/queries/summary.h"

#include "libs/base/cleanup.h"
#include "services/trace/queries/merge.h"

typedef VECTOR(uint32_t) function_stack;

struct sweep {
    struct summary *summary;
    VECTOR(uint32_t) rows;        /* for each function; or ID_NONE */
    VECTOR(uint64_t) open_counts; /* for each row, on all threads */
    VECTOR(function_stack) stacks;
};

static void sweep_cleanup(struct sweep *sweep) {
    vector_cleanup(&sweep->rows);
    vector_cleanup(&sweep->open_counts);
    VECTOR_EACH (stack, &sweep->stacks)
        vector_cleanup(stack);
    vector_cleanup(&sweep->stacks);
}

void summary_cleanup(struct summary *summary) {
    vector_cleanup(&summary->rows);
}

static int add_rows(struct sweep *sweep, const struct view *view) {
    const struct run *run = view->run;
    struct summary *summary = sweep->summary;
    int r = 0;
    VECTOR_EACH (cost, &run->costs)
        summary->total_ns += cost->kind == COST_THREAD_TIME ? cost->amount : 0;
    VECTOR_EACH (item, &run->items)
        r = r ?: vector_add(&summary->rows, .item = *item, .is_item = true);
    VECTOR_EACH (function, &run->functions)
        r = r
                ?: vector_push(&sweep->rows,
                               function->item == ID_NONE ? ID_NONE : (uint32_t)function->item - 1);
    VECTOR_EACH (totals, &view->profile->totals) {
        const struct function *function = &run->functions.items[totals->function];
        if (r < 0 || !sweep->rows.items || function->item != 0)
            continue;
        struct item item = {function->symbol, view_ns(view, totals->self),
                            view_ns(view, totals->inclusive),
                            .count = totals->calls + totals->self_samples};
        summary->total_ns += item.self_ns;
        sweep->rows.items[totals->function] = (uint32_t)summary->rows.count;
        r = vector_add(&summary->rows, .item = item);
    }
    return r ?: vector_extend(&sweep->open_counts, summary->rows.count)
                    ?: vector_extend(&sweep->stacks, run->threads.count);
}

/* A row's wall time is the sum of the times at which it stops everywhere, less those at which it
 * starts. */
static uint32_t leave(struct sweep *sweep, function_stack *stack, uint64_t time_ns) {
    uint32_t function = stack->items[--stack->count];
    uint32_t row = sweep->rows.items[function];
    if (row != ID_NONE && --sweep->open_counts.items[row] == 0)
        sweep->summary->rows.items[row].wall_ns += time_ns;
    return function;
}

static int add_event(void *context, uint64_t seq_no, uint32_t thread, const struct event *event) {
    struct sweep *sweep = context;
    function_stack *stack = &sweep->stacks.items[thread];
    uint32_t function = event_function(event->code);
    if (event_kind(event->code) == EVENT_EXIT)
        while (stack->count > 0 && leave(sweep, stack, event->time) != function)
            continue;
    if (event_kind(event->code) != EVENT_ENTER)
        return 0;
    uint32_t row = sweep->rows.items[function];
    if (row != ID_NONE && sweep->open_counts.items[row]++ == 0)
        sweep->summary->rows.items[row].wall_ns -= event->time;
    return vector_push(stack, function);
}

static int compare_rows(const void *left, const void *right) {
    const struct item *a = &((const struct summary_row *)left)->item;
    const struct item *b = &((const struct summary_row *)right)->item;
    return COMPARE(b->self_ns, a->self_ns) ?: COMPARE(b->time_ns, a->time_ns) ?: COMPARE(a->label, b->label);
}

int summary_make(const struct view *view, struct quota *quota, struct summary *ret,
                 struct error *err) {
    AUTO(summary) struct summary summary = {0};
    AUTO(sweep) struct sweep sweep = {.summary = &summary};
    int r =
        add_rows(&sweep, view) ?: merge_events(view->tracks, 0, 0, quota, add_event, &sweep, err);
    if (r != 0)
        return r;
    VECTOR_EACH (stack, &sweep.stacks)
        while (stack->count > 0)
            leave(&sweep, stack, view->summary->duration_ns);
    vector_sort(&summary.rows, compare_rows);
    *ret = MOVE_LEAVING(summary, (struct summary){0});
    return 0;
}
