#include "services/trace/rows.h"

#include "libs/base/cleanup.h"

#define KIND(NAME) KILN__TRACE__V1__COST_KIND__COST_KIND_##NAME

enum {
    MAX_CHAINS = 5,
    MAX_CHAIN_HEADERS = 32,
};

int rows_add_item(struct pager *pager, const struct run *run, const struct summary *summary,
                  const struct summary_row *row) {
    const struct item *item = &row->item;
    TRACE(Item) message = TRACE_INIT(ITEM);
    message.label = run_text(run, item->label);
    message.self_ns = item->self_ns;
    message.share = summary->total_ns ? (double)item->self_ns / (double)summary->total_ns : 0;
    message.time_ns = item->time_ns;
    message.wall_ns = row->wall_ns;
    message.count = item->count;
    message.incremental_load_ns = item->load_ns;
    message.incremental_hashing_ns = item->hashing_ns;
    message.blocked_ns = item->blocked_ns;
    message.cache_hits = item->cache_hits;
    return pager_add(pager, &message.base);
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

int rows_add_costs(struct pager *pager, struct arena *arena, const struct run *run,
                   const struct cost_report *report, size_t limit, bool with_sizes) {
    size_t rank = 0;
    int r = 0;
    VECTOR_EACH (group, &report->groups) {
        rank = group > report->groups.items && kind_of(group - 1) == kind_of(group) ? rank + 1 : 0;
        if (r == 0 && (kind_of(group) == KIND(UNSPECIFIED) ? with_sizes : rank < limit))
            r = add_group(pager, arena, run, group);
    }
    return r;
}

/* A printed table may have had any row left out. */
static const char *reuse_of(const struct compile *compile) {
    if (compile->reused_unit_count > 0 || compile->load_ns > 0)
        return "incremental";
    return compile->compiler == COMPILER_RUSTC && compile->wall_ns > 0 ? "fresh" : "";
}

static int compare_compiles(const void *left, const void *right) {
    const struct compile *a = *(const struct compile *const *)left;
    const struct compile *b = *(const struct compile *const *)right;
    return COMPARE(b->wall_ns, a->wall_ns) ?: COMPARE(a, b);
}

int rows_add_compiles(struct pager *pager, const struct run *run, size_t limit) {
    AUTO(vector) VECTOR(const struct compile *) order = {0};
    int r = 0;
    VECTOR_EACH (compile, &run->compiles)
        r = r ?: vector_push(&order, compile);
    vector_sort(&order, compare_compiles);
    for (size_t i = 0; i < order.count && i < limit && r == 0; i++) {
        const struct compile *compile = order.items[i];
        TRACE(Compile) row = TRACE_INIT(COMPILE);
        row.name = run_text(run, compile->name);
        row.compiler = compile->compiler == COMPILER_RUSTC ? "rustc" : "clang";
        row.reuse = (char *)reuse_of(compile);
        row.reused_unit_count = (uint32_t)compile->reused_unit_count;
        row.compiled_unit_count = (uint32_t)compile->compiled_unit_count;
        row.wall_ns = compile->wall_ns;
        row.front_end_ns = compile->front_end_ns;
        row.back_end_ns = compile->back_end_ns;
        row.link_ns = compile->wall_ns ? compile->link_ns : 0;
        r = pager_add(pager, &row.base);
    }
    return r;
}

int rows_add_advice(struct pager *pager, const struct advice_list *advice) {
    int r = 0;
    VECTOR_EACH (row, &advice->rows)
        r = r ?: pager_add(pager, &row->base);
    return r;
}

int rows_make_cause(struct arena *arena, const struct run *run, const struct build_command *command,
                    Kiln__Cache__V1__Cause **ret) {
    *ret = NULL;
    if (!command || !command->cause_kind)
        return 0;
    Kiln__Cache__V1__Cause *cause = *ret = arena_new_array(arena, 1, sizeof(*cause));
    if (!cause)
        return -ENOMEM;
    kiln__cache__v1__cause__init(cause);
    cause->kind = run_text(run, command->cause_kind);
    cause->reason = run_text(run, command->cause_reason);
    cause->subject = run_text(run, command->cause_subject);
    cause->text = run_text(run, command->cause_text);
    return 0;
}
