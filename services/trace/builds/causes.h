/* A build's misses and uncached runs, by cause. */
#pragma once

#include "services/trace/run/run.h"

struct cause_group {
    const struct build_command *first;
    uint64_t count;
    uint64_t duration_ns;
};
typedef VECTOR(struct cause_group) cause_vector;

/* The costliest first. */
int causes_rank(const struct run *run, cause_vector *ret);
