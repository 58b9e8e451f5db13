#include "services/trace/builds/advice.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "services/trace/builds/rules.h"

/* Advice is worth reading if it could save this much, and this share of the wall time. */
#define MIN_SAVING_NS (100 * NS_PER_MS)
#define MIN_SAVING_PERCENT 10

void advice_list_cleanup(struct advice_list *list) {
    vector_cleanup(&list->rows);
    arena_cleanup(&list->arena);
}

static void rule_check_cleanup(struct rule_check *check) {
    buffer_cleanup(&check->evidence);
    buffer_cleanup(&check->explanation);
    buffer_cleanup(&check->change);
    buffer_cleanup(&check->kiln_yaml);
    free(check->cuts_ns);
}

int advice_make_schedule(const TRACE(Run) *summary, const struct run *run, struct schedule *ret) {
    uint64_t bytes = summary->build ? summary->build->memory_bytes : 0;
    return schedule_make(run, bytes ? bytes / 100 * TIGHT_MEMORY_PERCENT : UINT64_MAX, ret);
}

static char *keep(struct advice_list *list, const struct buffer *text) {
    return text->failed ? NULL : arena_strdup(&list->arena, (const char *)text->data);
}

static int apply(const struct rule *rule, struct rule_check blank, struct advice_list *list) {
    AUTO(rule_check) struct rule_check check = blank;
    if (!(check.cuts_ns = calloc(check.run->commands.count + 1, sizeof(uint64_t))))
        return -ENOMEM;
    rule->apply(&check);
    uint64_t ns = 0;
    int r = check.evidence.size > 0 ? schedule_bound_saving(check.schedule, check.cuts_ns, &ns) : 0;
    ns = ns + check.saving_ns < check.wall_ns ? ns + check.saving_ns : check.wall_ns;
    if (r < 0 || check.evidence.size == 0 ||
        (!check.is_always_told &&
         (ns < MIN_SAVING_NS || percent_of(ns, check.wall_ns) < MIN_SAVING_PERCENT)))
        return r;
    TRACE(Advice) advice = TRACE_INIT(ADVICE);
    advice.rule = (char *)rule->name;
    advice.evidence = keep(list, &check.evidence);
    advice.explanation = keep(list, &check.explanation);
    advice.change = keep(list, &check.change);
    if (check.kiln_yaml.size > 0)
        advice.kiln_yaml = keep(list, &check.kiln_yaml);
    advice.max_saving_ns = ns;
    return advice.evidence && advice.explanation && advice.change && advice.kiln_yaml
               ? vector_push(&list->rows, advice)
               : -ENOMEM;
}

static int compare_advice(const void *left, const void *right) {
    const TRACE(Advice) *a = left;
    const TRACE(Advice) *b = right;
    return COMPARE(b->max_saving_ns, a->max_saving_ns) ?: strcmp(a->rule, b->rule);
}

int advice_find(const TRACE(Run) *summary, const struct schedule *schedule,
                struct advice_list *ret) {
    const struct rule *const tables[] = {compiler_rules, cache_rules, machine_rules, step_rules,
                                         store_rules};
    const struct run *run = schedule->run;
    struct rule_check check = {run, summary->build, schedule, summary->duration_ns,
                               .has_wall_times = run->threads.count > 0};
    VECTOR_EACH (compile, &run->compiles)
        check.wall_ns += check.has_wall_times ? 0 : compile->thread_ns;
    int r = 0;
    for (size_t i = 0; i < (summary->build ? ARRAY_SIZE(tables) : 1); i++)
        for (const struct rule *rule = tables[i]; rule->name && r == 0; rule++)
            r = apply(rule, check, ret);
    vector_sort(&ret->rows, compare_advice);
    return r;
}
