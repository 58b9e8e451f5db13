/* The methods that add a run up: Top, GetCallTree, GetEdges and Diff. */
#include "services/trace/builds/command_diff.h"
#include "services/trace/queries/diff.h"
#include "services/trace/rows.h"
#include "services/trace/run/tree.h"
#include "services/trace/services.h"

enum {
    THREADS_IN_PAGE = 1 << 16,
};

static size_t limited(size_t count, uint32_t limit) {
    return limit && limit < count ? limit : count;
}

struct ranked {
    uint64_t keys[2];
    size_t index;
};
typedef VECTOR(struct ranked) ranking;

static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left;
    const struct ranked *b = right;
    return COMPARE(b->keys[0], a->keys[0]) ?: COMPARE(b->keys[1], a->keys[1]) ?: COMPARE(a->index, b->index);
}

/* --- Top. */

static int add_totals(struct pager *pager, const struct view *view, const struct totals *totals) {
    const struct function *function = &view->run->functions.items[totals->function];
    TRACE(FunctionTotals) row = TRACE_INIT(FUNCTION_TOTALS);
    row.function_index = (uint32_t)totals->function;
    row.symbol = run_text(view->run, function->symbol);
    row.path = run_text(view->run, function->path);
    row.file = run_text(view->run, function->file);
    row.line = (uint32_t)function->line;
    if (function->binary < view->summary->n_binaries)
        row.binary = view->summary->binaries[function->binary]->name;
    row.calls = totals->calls;
    row.self_ns = view_ns(view, totals->self);
    row.inclusive_ns = view_ns(view, totals->inclusive);
    row.unmatched_exits = totals->unmatched_exits;
    row.min_ns = totals->min_ns;
    row.p50_ns = totals->p50_ns;
    row.p90_ns = totals->p90_ns;
    row.p99_ns = totals->p99_ns;
    row.max_ns = totals->max_ns;
    row.self_samples = totals->self_samples;
    row.inclusive_samples = totals->inclusive_samples;
    row.self_weight = view->event ? totals->self : 0;
    row.inclusive_weight = view->event ? totals->inclusive : 0;
    return pager_add(pager, &row.base);
}

/* The last of them stay in the response, to go out with the first functions. */
static int add_thread_ids(struct pager *pager, const struct run *run, uint64_t *ids) {
    TRACE(TopResponse) *response = (TRACE(TopResponse) *)pager->response;
    int r = 0;
    for (size_t i = 0; i < run->threads.count && r == 0; i++) {
        r = response->n_threads == THREADS_IN_PAGE ? pager_flush(pager) : 0;
        response->threads = ids;
        ids[response->n_threads++] = run->threads.items[i].id;
    }
    return r;
}

int handle_top(struct rpc_call *call, const TRACE(TopRequest) *request, struct error *err) {
    AUTO(stored_run) struct stored_run stored;
    struct view view;
    int r = open_view(call, request->run_id, request->event, &stored, &view, err);
    if (r < 0)
        return r;
    TRACE(TopResponse) response = TRACE_INIT(TOP_RESPONSE);
    response.run = (TRACE(Run) *)view.summary;
    response.total_events = view.summary->total_events;
    response.total_samples = view.summary->total_samples;
    response.truncated = view.summary->truncated;
    response.duration_ns = view.summary->duration_ns;
    response.total_ns = view_ns(&view, view.profile->nodes.items->inclusive);
    response.event = view.event ? view.event->name : "";
    AUTO(vector) ranking order = {0};
    VECTOR_EACH (totals, &view.profile->totals) {
        uint64_t key =
            request->order == KILN__TRACE__V1__TOP_ORDER__TOP_ORDER_INCLUSIVE ? totals->inclusive
            : request->order == KILN__TRACE__V1__TOP_ORDER__TOP_ORDER_CALLS   ? totals->calls
                                                                              : totals->self;
        r = r ?: vector_add(&order, {key, totals->self + totals->inclusive}, order.count);
    }
    vector_sort(&order, compare_ranked);
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    uint64_t *ids = rpc_call_allocate(call, limited(view.run->threads.count, THREADS_IN_PAGE) + 1,
                                      sizeof(*ids));
    r = r ?: ids ? add_thread_ids(&pager, view.run, ids) : -ENOBUFS;
    for (size_t i = 0; i < limited(order.count, request->limit) && r == 0; i++)
        r = add_totals(&pager, &view, &view.profile->totals.items[order.items[i].index]);
    return r ?: pager_flush(&pager);
}

/* --- The tree and its edges. */

struct tree_listing {
    const TRACE(GetCallTreeRequest) *request;
    struct view view;
    struct pager *pager;
};

static int add_node(void *context, uint32_t index) {
    const struct tree_listing *listing = context;
    const struct view *view = &listing->view;
    const struct node *node = &view->profile->nodes.items[index];
    TRACE(CallTreeNode) row = TRACE_INIT(CALL_TREE_NODE);
    row.depth = (uint32_t)node->depth - 1;
    row.function_index = (uint32_t)node->function;
    row.symbol = run_symbol(view->run, node->function);
    row.count = node->count;
    row.self_ns = view_ns(view, node->self);
    row.inclusive_ns = view_ns(view, node->inclusive);
    if (row.inclusive_ns < listing->request->min_ns || (node->inclusive == 0 && node->count == 0))
        return 0;
    return pager_add(listing->pager, &row.base) ?: node->depth != listing->request->max_depth;
}

int handle_get_call_tree(struct rpc_call *call, const TRACE(GetCallTreeRequest) *request,
                         struct error *err) {
    AUTO(stored_run) struct stored_run stored;
    TRACE(GetCallTreeResponse) response = TRACE_INIT(GET_CALL_TREE_RESPONSE);
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    struct tree_listing listing = {request, .pager = &pager};
    return open_view(call, request->run_id, request->event, &stored, &listing.view, err)
               ?: tree_walk(listing.view.profile, add_node, NULL, &listing) ?: pager_flush(&pager);
}

int handle_get_edges(struct rpc_call *call, const TRACE(GetEdgesRequest) *request,
                     struct error *err) {
    AUTO(stored_run) struct stored_run stored;
    struct view view;
    int r = open_view(call, request->run_id, request->event, &stored, &view, err);
    if (r < 0)
        return r;
    AUTO(vector) ranking order = {0};
    VECTOR_EACH (edge, &view.profile->edges)
        r = r ?: vector_add(&order, {edge->inclusive, edge->count}, order.count);
    vector_sort(&order, compare_ranked);
    TRACE(GetEdgesResponse) response = TRACE_INIT(GET_EDGES_RESPONSE);
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    for (size_t i = 0; i < limited(order.count, request->limit) && r == 0; i++) {
        const struct edge *edge = &view.profile->edges.items[order.items[i].index];
        TRACE(Edge) row = TRACE_INIT(EDGE);
        row.caller_index = (uint32_t)edge->caller;
        row.callee_index = (uint32_t)edge->callee;
        row.caller = run_symbol(view.run, edge->caller);
        row.callee = run_symbol(view.run, edge->callee);
        row.count = edge->count;
        row.inclusive_ns = view_ns(&view, edge->inclusive);
        r = pager_add(&pager, &row.base);
    }
    return r ?: pager_flush(&pager);
}

/* --- Diff. */

static int add_change(struct pager *pager, const struct change *change) {
    TRACE(FunctionChange) row = TRACE_INIT(FUNCTION_CHANGE);
    row.symbol = run_text(change->run, change->function->symbol);
    row.path = run_text(change->run, change->function->path);
    row.file = run_text(change->run, change->function->file);
    row.line = (uint32_t)change->function->line;
    row.base_calls = change->sides[0].calls;
    row.calls = change->sides[1].calls;
    row.base_self_ns = change->sides[0].self_ns;
    row.self_ns = change->sides[1].self_ns;
    row.base_inclusive_ns = change->sides[0].inclusive_ns;
    row.inclusive_ns = change->sides[1].inclusive_ns;
    row.self_change_ns = (int64_t)(row.self_ns - row.base_self_ns);
    row.inclusive_change_ns = (int64_t)(row.inclusive_ns - row.base_inclusive_ns);
    return pager_add(pager, &row.base);
}

static int add_command_changes(struct pager *pager, struct arena *arena, const struct view views[2],
                               uint32_t limit) {
    AUTO(vector) command_pair_vector pairs = {0};
    const struct run *const runs[] = {views[0].run, views[1].run};
    size_t counts[2] = {0};
    int r = views[0].summary->build && views[1].summary->build ? command_diff(runs, &pairs) : 0;
    VECTOR_EACH (pair, &pairs) {
        const struct build_command *base = pair->sides[0], *later = pair->sides[1];
        if (r < 0 || counts[command_pair_has_lost_hit(pair)]++ >= (limit ?: SIZE_MAX))
            continue;
        TRACE(CommandChange) row = TRACE_INIT(COMMAND_CHANGE);
        row.name = later ? run_text(runs[1], later->name) : run_text(runs[0], base->name);
        row.base_outcome = rows_outcome(base);
        row.outcome = rows_outcome(later);
        row.base_duration_ns = base ? base->duration_ns : 0;
        row.duration_ns = later ? later->duration_ns : 0;
        r = rows_make_cause(arena, runs[1], later, &row.cause) ?: pager_add(pager, &row.base);
    }
    return r;
}

int handle_diff(struct rpc_call *call, const TRACE(DiffRequest) *request, struct error *err) {
    AUTO(stored_run) struct stored_run base = {0};
    AUTO(stored_run) struct stored_run later = {0};
    AUTO(vector) change_vector changes = {0};
    struct view views[2];
    int r = open_view(call, request->base_run_id, request->event, &base, &views[0], err)
                ?: open_view(call, request->run_id, request->event, &later, &views[1], err)
                       ?: diff_views(views, &changes);
    TRACE(DiffResponse) response = TRACE_INIT(DIFF_RESPONSE);
    response.base_run = (TRACE(Run) *)base.summary;
    response.run = (TRACE(Run) *)later.summary;
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    for (size_t i = 0; i < limited(changes.count, request->limit) && r == 0; i++)
        r = add_change(&pager, &changes.items[i]);
    AUTO(arena) struct arena arena = {0};
    return r ?: add_command_changes(&pager, &arena, views, request->limit) ?: pager_flush(&pager);
}
