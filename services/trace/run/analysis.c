#include "services/trace/run/analysis.h"

int analysis_start(struct analysis *analysis, struct profile *profile, size_t function_count) {
    *analysis = (struct analysis){.profile = profile};
    /* The stack's first frame stands for the thread. */
    int r = tree_start(profile)
                ?: vector_add(&analysis->stack, .function = ID_NONE)
                       ?: vector_push(&analysis->node_edges, ID_NONE)
                              ?: vector_extend(&profile->totals, function_count)
                                     ?: vector_extend(&analysis->open_functions, function_count);
    for (size_t i = 0; i < function_count && r == 0; i++)
        profile->totals.items[i] = (struct totals){i, .min_ns = UINT64_MAX};
    return r;
}

uint32_t analysis_node(const struct analysis *analysis) {
    return vector_last(&analysis->stack)->node;
}

/* For a call that has no node yet. */
static int place_call(struct analysis *analysis, const struct open_call *caller,
                      struct open_call *call, struct error *err) {
    struct profile *profile = analysis->profile;
    int64_t edge = caller->function == ID_NONE
                       ? ID_NONE
                       : tree_edge(profile, &analysis->index, caller->function, call->function);
    int64_t node =
        tree_add_child(profile, &analysis->index, caller->node, call->function, MAX_CALL_NODES);
    if (profile->edges.count > MAX_EDGES)
        return error_set(err, -EFBIG, "more than %d pairs of caller and callee", MAX_EDGES);
    if (edge < 0 || node == -ENOMEM)
        return -ENOMEM;
    call->edge = (uint32_t)edge;
    call->is_folded = node < 0;
    call->node = call->is_folded ? caller->node : (uint32_t)node;
    analysis->folded_call_count += call->is_folded;
    return vector_extend(&analysis->open_edges, profile->edges.count)
               ?: call->is_folded ? 0
                                  : vector_push(&analysis->node_edges, call->edge);
}

static inline int enter(struct analysis *analysis, uint32_t function, uint64_t time_ns,
                        struct error *err) {
    if (analysis->stack.count > MAX_OPEN_CALLS)
        return error_set(err, -EFBIG, "a thread has more than %d calls open", MAX_OPEN_CALLS);
    if (!vector_reserve(&analysis->stack, 1))
        return -ENOMEM;
    struct open_call *caller = vector_last(&analysis->stack);
    struct open_call *call = caller + 1;
    *call = (struct open_call){time_ns, .function = function};
    call->node = caller->is_folded
                     ? ID_NONE
                     : id_map_find(&analysis->index.children, id_pair(caller->node, function));
    if (call->node != ID_NONE) {
        call->edge = analysis->node_edges.items[call->node];
    } else {
        int r = place_call(analysis, caller, call, err);
        if (r < 0)
            return r;
    }
    analysis->stack.count++;
    analysis->open_functions.items[function]++;
    if (call->edge != ID_NONE)
        analysis->open_edges.items[call->edge]++;
    return 0;
}

static inline int leave(struct analysis *analysis, uint64_t time_ns) {
    struct profile *profile = analysis->profile;
    struct open_call *call = &analysis->stack.items[--analysis->stack.count];
    uint64_t ns = time_ns - call->start_ns;
    uint64_t self_ns = ns - call->callees_ns;
    call[-1].callees_ns += ns;

    struct totals *totals = &profile->totals.items[call->function];
    totals->calls++;
    totals->self += self_ns;
    totals->inclusive += --analysis->open_functions.items[call->function] == 0 ? ns : 0;
    totals->min_ns = ns < totals->min_ns ? ns : totals->min_ns;
    totals->max_ns = ns > totals->max_ns ? ns : totals->max_ns;

    struct node *node = &profile->nodes.items[call->node];
    node->count += !call->is_folded;
    node->self += self_ns;
    if (call->edge != ID_NONE) {
        struct edge *edge = &profile->edges.items[call->edge];
        edge->count++;
        edge->inclusive += --analysis->open_edges.items[call->edge] == 0 ? ns : 0;
    }
    return durations_add(&analysis->durations, call->function, ns);
}

int analysis_add(struct analysis *analysis, struct event *events, size_t count, struct error *err) {
    int r = 0;
    for (struct event *event = events; event < events + count && r == 0; event++) {
        uint32_t function = event_function(event->code);
        if (event_kind(event->code) == EVENT_ENTER) {
            r = enter(analysis, function, event->time, err);
        } else if (analysis->open_functions.items[function] == 0) {
            event->code = event_code(function, EVENT_UNMATCHED_EXIT);
            analysis->profile->totals.items[function].unmatched_exits++;
            analysis->unmatched_exit_count++;
        } else {
            for (bool is_own = false; !is_own && r == 0; r = leave(analysis, event->time)) {
                is_own = vector_last(&analysis->stack)->function == function;
                analysis->unwound_call_count += !is_own;
            }
        }
        event->node = analysis_node(analysis);
    }
    return r;
}

int analysis_end_thread(struct analysis *analysis, uint64_t end_ns) {
    int r = 0;
    analysis->unfinished_call_count += analysis->stack.count - 1;
    while (analysis->stack.count > 1 && r == 0)
        r = leave(analysis, end_ns);
    return r;
}

void analysis_finish(struct analysis *analysis) {
    struct profile *profile = analysis->profile;
    size_t kept = 0;
    VECTOR_EACH (totals, &profile->totals) {
        totals->min_ns = totals->calls ? totals->min_ns : 0;
        durations_describe(&analysis->durations, totals);
        if (totals->calls > 0 || totals->unmatched_exits > 0)
            profile->totals.items[kept++] = *totals;
    }
    profile->totals.count = kept;
    tree_add_up(profile);
}

void analysis_cleanup(struct analysis *analysis) {
    tree_index_cleanup(&analysis->index);
    durations_cleanup(&analysis->durations);
    vector_cleanup(&analysis->stack);
    vector_cleanup(&analysis->node_edges);
    vector_cleanup(&analysis->open_functions);
    vector_cleanup(&analysis->open_edges);
}
