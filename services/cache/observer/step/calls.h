/* The system calls at which a step is stopped, as one table that both the filter and the decoder
 * follow. */
#pragma once

#include <sys/ptrace.h>

#include "services/cache/observer/filter.h"
#include "services/cache/observer/step/recorder.h"

void step_make_filter(const struct recorder_options *options, struct filter *filter);

/* The recorder's thread is stopped before this call, which is not that of step_link.h. */
struct expectation step_decode(struct step_recorder *step,
                               const struct __ptrace_syscall_info *info);
