/* The seccomp filter that stops a process tree at the system calls of syscalls.h, and lets all
 * others run at full speed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "services/cache/action/stamp.h"

enum {
    MAX_INHERITED = 64,
};

/* The descriptors that the tool will inherit, but for stdout, stderr and the jobserver's. What
 * passes through them is beyond the cache's sight. */
struct inherited {
    size_t count;
    int fds[MAX_INHERITED];
    struct stamp stamps[MAX_INHERITED];
};
int inherited_collect(struct inherited *ret);

/* For good: the calling process must already have its tracer, or those calls fail with ENOSYS. */
int filter_install(const struct inherited *inherited);

/* Whether this process runs under the filter of some launcher above it. */
bool filter_is_installed(void);
