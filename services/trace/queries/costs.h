/* A run's costs in the order of a report. */
#pragma once

#include "services/trace/run/run.h"

/* The costs of one kind and name. Only a header has several: one for each chain that led to it. */
struct cost_group {
    const struct cost *const *members; /* the largest first */
    size_t member_count;
    uint64_t amount;
    uint64_t count;
    bool is_direct; /* some member has no parent */
};

/* Zero is an empty one. AUTO(cost_report) releases one. */
struct cost_report {
    /* By kind, then the direct ones before the others, then the largest first. */
    VECTOR(struct cost_group) groups;
    VECTOR(const struct cost *) members;
};
void cost_report_cleanup(struct cost_report *report);

int cost_report_make(const struct run *run, struct cost_report *ret);
