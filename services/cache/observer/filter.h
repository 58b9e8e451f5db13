/* The seccomp filter that stops a process tree at the system calls of a table, and lets all others
 * run at full speed. */
#pragma once

#include <stdbool.h>

#include "services/cache/observer/call.h"
#include "services/cache/observer/inherited.h"

/* A tool inside a step is under both filters. The kernel tells a tracer which one has stopped it,
 * and if both have, that is the later. */
enum filter_owner {
    FILTER_OF_TOOL,
    FILTER_OF_STEP,
};

struct filter {
    enum filter_owner owner;
    const struct syscall_rule *rules;
    size_t rule_count;
    size_t early_rule_count; /* the first ones, which go before those for inherited descriptors */
    struct inherited inherited;
};

/* For good: the calling process must already have its tracer, or those calls fail with ENOSYS. */
int filter_install(const struct filter *filter);

/* Whether this process runs under the filter of some launcher above it. */
bool filter_is_installed(void);
