#include "services/trace/run/analysis.h"

#include "libs/base/cleanup.h"

int analysis_start(struct analysis *analysis, struct profile *profile, size_t function_count) {
    *analysis = (struct analysis){.profile = profile};
    /* The stack's first frame stands for the thread. */
    int r = tree_start(profile)
                ?: vector_add(&analysis->stack, .function = ID_NONE)
                       ?: vector_push(&analysis->node_edges, ID_NONE) ?: vector_extend(&analysis->near_children, 1)
                              ?: vector_extend(&profile->totals, function_count)
                                     ?: vector_extend(&analysis->open_functions, function_count);
    for (size_t i = 0; i < function_count && r == 0; i++)
        profile->totals.items[i] = (struct totals){i, .min_ns = UINT64_MAX};
    return r;
}

uint32_t analysis_node(const struct analysis *analysis) {
    return vector_last(&analysis->stack)->node;
}

static void add_near_child(struct near_children *near, const struct open_call *call) {
    size_t i = COUNT_LEADING(taken, NEAR_CHILDREN, near->nodes[taken] != 0);
    if (i == NEAR_CHILDREN)
        return;
    near->functions[i] = call->function;
    near->nodes[i] = call->node;
    near->edges[i] = call->edge;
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
    if (!call->is_folded)
        add_near_child(&analysis->near_children.items[caller->node], call);
    return vector_extend(&analysis->open_edges, profile->edges.count)
               ?: vector_extend(&analysis->near_children, profile->nodes.count)
               ?: call->is_folded ? 0 : vector_push(&analysis->node_edges, call->edge);
}

/* Returns false if the call has no node yet. */
static inline bool find_place(const struct analysis *analysis, uint32_t parent,
                              struct open_call *call) {
    const struct near_children *near = &analysis->near_children.items[parent];
    uint32_t node = 0, edge = 0;
    for (int i = 0; i < NEAR_CHILDREN; i++) {
        uint32_t mask = -(uint32_t)(near->functions[i] == call->function);
        node |= near->nodes[i] & mask;
        edge |= near->edges[i] & mask;
    }
    call->node = node ?: id_map_find(&analysis->index.children, id_pair(parent, call->function));
    if (call->node == ID_NONE)
        return false;
    call->edge = node ? edge : analysis->node_edges.items[call->node];
    __builtin_prefetch(&analysis->near_children.items[call->node]);
    return true;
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
    if (caller->is_folded || !find_place(analysis, caller->node, call)) {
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

static int count_ended(struct analysis *analysis) {
    struct profile *profile = analysis->profile;
    size_t count = MOVE_LEAVING(analysis->ended_count, 0);
    int r = 0;
    for (const struct ended_call *call = analysis->ended; count-- > 0 && r == 0; call++) {
        struct totals *totals = &profile->totals.items[call->function];
        totals->calls++;
        totals->self += call->self_ns;
        totals->min_ns = call->ns < totals->min_ns ? call->ns : totals->min_ns;
        totals->max_ns = call->ns > totals->max_ns ? call->ns : totals->max_ns;
        struct node *node = &profile->nodes.items[call->node];
        node->count += !call->is_folded;
        node->self += call->self_ns;
        r = durations_add(&analysis->durations, call->function, call->ns);
    }
    return r;
}

__attribute__((always_inline)) static inline int leave(struct analysis *analysis,
                                                       uint64_t time_ns) {
    struct profile *profile = analysis->profile;
    struct open_call *call = &analysis->stack.items[--analysis->stack.count];
    uint64_t ns = time_ns - call->start_ns;
    call[-1].callees_ns += ns;
    profile->totals.items[call->function].inclusive +=
        --analysis->open_functions.items[call->function] == 0 ? ns : 0;
    if (call->edge != ID_NONE) {
        struct edge *edge = &profile->edges.items[call->edge];
        edge->count++;
        edge->inclusive += --analysis->open_edges.items[call->edge] == 0 ? ns : 0;
    }
    __builtin_prefetch(&profile->nodes.items[call->node].self);
    analysis->ended[analysis->ended_count++] =
        (struct ended_call){ns, ns - call->callees_ns, call->function, call->node, call->is_folded};
    return analysis->ended_count < MAX_ENDED_CALLS ? 0 : count_ended(analysis);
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
    return r ?: count_ended(analysis);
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
    vector_cleanup(&analysis->near_children);
    vector_cleanup(&analysis->node_edges);
    vector_cleanup(&analysis->open_functions);
    vector_cleanup(&analysis->open_edges);
}
