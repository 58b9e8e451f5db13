/* The seccomp filter that stops a process tree at the system calls of syscalls.h, and lets all
 * others run at full speed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "services/cache/observer/inherited.h"

/* For good: the calling process must already have its tracer, or those calls fail with ENOSYS. */
int filter_install(const struct inherited *inherited);

/* Whether this process runs under the filter of some launcher above it. */
bool filter_is_installed(void);
