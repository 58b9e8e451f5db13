/* Summarize. */
#include "services/trace/pager.h"
#include "services/trace/queries/costs.h"
#include "services/trace/queries/summary.h"
#include "services/trace/services.h"

#define KIND(NAME) KILN__TRACE__V1__COST_KIND__COST_KIND_##NAME

enum {
    MAX_CHAINS = 5,
    MAX_CHAIN_HEADERS = 32,
};

static int add_item(struct pager *pager, const struct run *run, const struct summary *summary,
                    const struct summary_row *from) {
    const struct item *item = &from->item;
    TRACE(Item) row = TRACE_INIT(ITEM);
    row.label = run_text(run, item->label);
    row.self_ns = item->self_ns;
    row.share = summary->total_ns ? (double)item->self_ns / (double)summary->total_ns : 0;
    row.time_ns = item->time_ns;
    row.wall_ns = from->wall_ns;
    row.count = item->count;
    row.incremental_load_ns = item->load_ns;
    row.incremental_hashing_ns = item->hashing_ns;
    row.blocked_ns = item->blocked_ns;
    row.cache_hits = item->cache_hits;
    return pager_add(pager, &row.base);
}

static int add_chain(struct arena *arena, const struct run *run, const struct cost *cost,
                     TRACE(IncludeChain) **ret) {
    size_t count = 0;
    for (uint64_t up = cost->parent; up && count < MAX_CHAIN_HEADERS; count++)
        up = run->costs.items[up - 1].parent;
    TRACE(IncludeChain) *chain = *ret = arena_new_array(arena, 1, sizeof(*chain));
    char **headers = arena_new_array(arena, count + 1, sizeof(*headers));
    if (!chain || !headers)
        return -ENOMEM;
    *chain = (TRACE(IncludeChain))TRACE_INIT(INCLUDE_CHAIN);
    chain->headers = headers;
    chain->n_headers = count;
    chain->time_ns = cost->amount;
    chain->count = cost->count;
    while (count-- > 0)
        headers[count] = run_text(run, (cost = &run->costs.items[cost->parent - 1])->name);
    return 0;
}

static TRACE(CostKind) kind_of(const struct cost_group *group) {
    static const TRACE(CostKind) kinds[COST_KIND_COUNT] = {
        [COST_FRONT_END] = KIND(FRONT_END),
        [COST_BACK_END] = KIND(BACK_END),
        [COST_INCLUDE] = KIND(HEADER),
        [COST_TEMPLATE] = KIND(TEMPLATE),
        [COST_TEMPLATE_SET] = KIND(TEMPLATE_SET),
        [COST_FUNCTION] = KIND(FUNCTION),
        [COST_FUNCTION_SET] = KIND(FUNCTION_SET),
    };
    TRACE(CostKind) kind = kinds[group->members[0]->kind];
    return kind == KIND(HEADER) && !group->is_direct ? KIND(INNER_HEADER) : kind;
}

static int add_group(struct pager *pager, struct arena *arena, const struct run *run,
                     const struct cost_group *group) {
    const struct cost *first = group->members[0];
    if (first->kind == COST_ARTIFACT_SIZE) {
        TRACE(ArtifactSize) size = TRACE_INIT(ARTIFACT_SIZE);
        size.label = run_text(run, first->name);
        size.bytes = group->amount;
        return pager_add(pager, &size.base);
    }
    TRACE(Cost) row = TRACE_INIT(COST);
    row.kind = kind_of(group);
    row.name = run_text(run, first->name);
    row.time_ns = group->amount;
    row.count = group->count;
    int r = first->kind == COST_INCLUDE &&
                    !(row.chains = arena_new_array(arena, MAX_CHAINS, sizeof(void *)))
                ? -ENOMEM
                : 0;
    for (; r == 0 && row.chains && row.n_chains < group->member_count && row.n_chains < MAX_CHAINS;
         row.n_chains++)
        r = add_chain(arena, run, group->members[row.n_chains], &row.chains[row.n_chains]);
    return r ?: row.kind == KIND(UNSPECIFIED) ? 0 : pager_add(pager, &row.base);
}

int handle_summarize(struct rpc_call *call, const TRACE(SummarizeRequest) *request,
                     struct error *err) {
    AUTO(stored_run) struct stored_run stored;
    AUTO(summary) struct summary summary = {0};
    AUTO(cost_report) struct cost_report report = {0};
    struct view view;
    int r = open_view(call, request->run_id, "", &stored, &view, err)
                ?: summary_make(&view, rpc_call_claim(call)->quota, &summary, err)
                       ?: cost_report_make(view.run, &report);
    if (r != 0)
        return r;
    TRACE(SummarizeResponse) response = TRACE_INIT(SUMMARIZE_RESPONSE);
    response.run = (TRACE(Run) *)view.summary;
    response.total_ns = summary.total_ns;
    response.wall_ns = view.summary->duration_ns;
    response.has_wall_times = view.run->threads.count > 0;
    VECTOR_EACH (cost, &view.run->costs) {
        response.front_end_ns += cost->kind == COST_FRONT_END ? cost->amount : 0;
        response.back_end_ns += cost->kind == COST_BACK_END ? cost->amount : 0;
    }
    AUTO(arena) struct arena arena = {0};
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    size_t limit = request->limit ?: SIZE_MAX, rank = 0;
    for (size_t i = 0; i < summary.rows.count && i < limit && r == 0; i++)
        r = add_item(&pager, view.run, &summary, &summary.rows.items[i]);
    VECTOR_EACH (group, &report.groups) {
        rank = group > report.groups.items && kind_of(group - 1) == kind_of(group) ? rank + 1 : 0;
        if (r == 0 && (rank < limit || kind_of(group) == KIND(UNSPECIFIED)))
            r = add_group(&pager, &arena, view.run, group);
    }
    return r ?: pager_flush(&pager);
}
