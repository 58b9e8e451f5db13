#include "services/trace/queries/costs.h"

void cost_report_cleanup(struct cost_report *report) {
    vector_cleanup(&report->groups);
    vector_cleanup(&report->members);
}

static int compare_members(const void *left, const void *right) {
    const struct cost *a = *(const struct cost *const *)left;
    const struct cost *b = *(const struct cost *const *)right;
    return COMPARE(a->kind, b->kind) ?: COMPARE(a->name, b->name) ?: COMPARE(b->amount, a->amount) ?: COMPARE(a, b);
}

static int compare_groups(const void *left, const void *right) {
    const struct cost_group *a = left;
    const struct cost_group *b = right;
    return COMPARE(a->members[0]->kind, b->members[0]->kind) ?: COMPARE(b->is_direct, a->is_direct)
               ?: COMPARE(b->amount, a->amount) ?: COMPARE(a->members, b->members);
}

int cost_report_make(const struct run *run, struct cost_report *ret) {
    VECTOR_EACH (cost, &run->costs)
        if (vector_push(&ret->members, cost) < 0)
            return -ENOMEM;
    vector_sort(&ret->members, compare_members);
    VECTOR_EACH (member, &ret->members) {
        const struct cost *cost = *member;
        if ((ret->groups.count == 0 || member[-1]->kind != cost->kind ||
             member[-1]->name != cost->name) &&
            vector_add(&ret->groups, .members = member) < 0)
            return -ENOMEM;
        struct cost_group *group = vector_last(&ret->groups);
        group->member_count++;
        group->amount += cost->amount;
        group->count += cost->count;
        group->is_direct |= cost->parent == 0;
    }
    vector_sort(&ret->groups, compare_groups);
    return 0;
}
