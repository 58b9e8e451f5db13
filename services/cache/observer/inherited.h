/* The descriptors that a run inherits. */
#pragma once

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
void inherited_remove(struct inherited *inherited, int fd);
