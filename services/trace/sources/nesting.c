#include "services/trace/sources/nesting.h"

#include "libs/base/cleanup.h"

#define NEVER UINT64_MAX

struct nester {
    struct draft *draft;
    uint64_t *adjusted_count;
    uint64_t now_ns;
    VECTOR(struct slice *) stack;
    VECTOR(uint32_t) open_counts; /* for each function */
};

static void nester_cleanup(struct nester *nester) {
    vector_cleanup(&nester->stack);
    vector_cleanup(&nester->open_counts);
}

static int push(struct nester *nester, struct slice *slice) {
    nester->open_counts.items[slice->function]++;
    return vector_push(&nester->stack, slice);
}

static struct slice *pop(struct nester *nester) {
    struct slice *slice = nester->stack.items[--nester->stack.count];
    nester->open_counts.items[slice->function]--;
    return slice;
}

/* Gives each begin the time of its end, and each end the `order` of its begin or else ID_NONE. */
static int pair_marks(struct nester *nester, struct slice *marks, size_t count) {
    int r = 0;
    for (struct slice *mark = marks; mark < marks + count && r == 0; mark++) {
        if (mark->phase == PHASE_BEGIN) {
            mark->end_ns = NEVER;
            r = push(nester, mark);
            continue;
        }
        if (mark->function == ID_NONE && nester->stack.count > 0)
            mark->function = (*vector_last(&nester->stack))->function;
        mark->order = ID_NONE;
        while (mark->order == ID_NONE && mark->function != ID_NONE &&
               nester->open_counts.items[mark->function] > 0) {
            struct slice *begin = pop(nester);
            begin->end_ns = mark->start_ns;
            mark->order = begin->function == mark->function ? begin->order : ID_NONE;
        }
    }
    while (nester->stack.count > 0)
        pop(nester);
    return r;
}

static int emit(struct nester *nester, const struct slice *slice, uint64_t time_ns,
                enum event_kind kind) {
    nester->now_ns = time_ns > nester->now_ns ? time_ns : nester->now_ns;
    return draft_add_event(nester->draft, slice->thread, nester->now_ns, slice->function, kind);
}

static int close_top(struct nester *nester, uint64_t latest_ns) {
    const struct slice *slice = pop(nester);
    if (slice->phase != PHASE_COMPLETE)
        return 0;
    *nester->adjusted_count += slice->end_ns < nester->now_ns || slice->end_ns > latest_ns;
    return emit(nester, slice, slice->end_ns < latest_ns ? slice->end_ns : latest_ns, EVENT_EXIT);
}

static int close_ended(struct nester *nester, uint64_t time_ns) {
    int r = 0;
    while (r == 0 && nester->stack.count > 0 &&
           (*vector_last(&nester->stack))->phase == PHASE_COMPLETE &&
           (*vector_last(&nester->stack))->end_ns <= time_ns)
        r = close_top(nester, time_ns);
    return r;
}

static int add_end(struct nester *nester, struct slice *end) {
    int r = 0;
    if (end->order == ID_NONE && end->function == ID_NONE) {
        int64_t function = draft_function_unknown(nester->draft, ID_NONE);
        end->function = (uint32_t)function;
        r = function < 0 ? (int)function : vector_extend(&nester->open_counts, end->function + 1);
    }
    /* It would pass for the exit of a complete one. */
    if (r < 0 || (end->order == ID_NONE && nester->open_counts.items[end->function] > 0))
        return r;
    for (bool is_found = end->order == ID_NONE; !is_found && r == 0 && nester->stack.count > 0;) {
        is_found = (*vector_last(&nester->stack))->order == end->order;
        r = close_top(nester, end->start_ns);
    }
    return r ?: emit(nester, end, end->start_ns, EVENT_EXIT);
}

static int add_start(struct nester *nester, struct slice *slice) {
    const struct slice *parent = nester->stack.count ? *vector_last(&nester->stack) : NULL;
    if (parent && slice->phase == PHASE_COMPLETE && parent->phase == PHASE_COMPLETE &&
        slice->end_ns > parent->end_ns) {
        slice->end_ns = parent->end_ns;
        ++*nester->adjusted_count;
    }
    return push(nester, slice) ?: emit(nester, slice, slice->start_ns, EVENT_ENTER);
}

static bool comes_first(const struct slice *complete, const struct slice *mark) {
    if (complete->start_ns != mark->start_ns)
        return complete->start_ns < mark->start_ns;
    return mark->phase == PHASE_BEGIN && complete->end_ns > mark->end_ns;
}

/* The thread's begins and ends come first, and its complete ones after them. */
static int add_thread(struct nester *nester, struct slice *slices, size_t count) {
    size_t mark_count = COUNT_LEADING(i, count, slices[i].phase != PHASE_COMPLETE);
    int r = pair_marks(nester, slices, mark_count);
    nester->now_ns = 0;
    for (size_t mark = 0, complete = mark_count;
         r == 0 && (mark < mark_count || complete < count);) {
        bool takes_complete = complete < count &&
                              (mark == mark_count || comes_first(&slices[complete], &slices[mark]));
        struct slice *slice = &slices[takes_complete ? complete++ : mark++];
        r = close_ended(nester, slice->start_ns)
                ?: (slice->phase == PHASE_END ? add_end : add_start)(nester, slice);
    }
    while (r == 0 && nester->stack.count > 0)
        r = close_top(nester, NEVER);
    return r;
}

static int compare_slices(const void *left, const void *right) {
    const struct slice *a = left;
    const struct slice *b = right;
    return COMPARE(a->thread, b->thread)
               ?: COMPARE(a->phase == PHASE_COMPLETE, b->phase == PHASE_COMPLETE)
                  ?: COMPARE(a->start_ns, b->start_ns)
                     ?: COMPARE(b->end_ns, a->end_ns) ?: COMPARE(a->order, b->order);
}

int nesting_add_events(struct draft *draft, struct slice *slices, size_t count,
                       uint64_t *adjusted_count) {
    AUTO(nester) struct nester nester = {draft, .adjusted_count = adjusted_count};
    int r = vector_extend(&nester.open_counts, draft->run.functions.count);
    if (count > 1)
        qsort(slices, count, sizeof(*slices), compare_slices);
    for (size_t done = 0, own; done < count && r == 0; done += own) {
        own = COUNT_LEADING(i, count - done, slices[done + i].thread == slices[done].thread);
        r = add_thread(&nester, slices + done, own);
    }
    return r;
}
