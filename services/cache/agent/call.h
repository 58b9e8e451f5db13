/* The agents' side of agent.h. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "services/cache/agent/agent.h"

#define EXPORT __attribute__((visibility("default")))

#define CALLER __builtin_return_address(0)

static inline void call_observer(enum agent_call call, const void *argument, const void *caller) {
    int saved = errno;
    syscall(SYS_prctl, (long)AGENT_OPTION, (long)call, argument, caller, 0L);
    errno = saved;
}
