/* The agents' side of agent.h. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "services/cache/agent/agent.h"

#define EXPORT __attribute__((visibility("default")))

static inline void call_observer(enum agent_call call, const void *argument) {
    int saved = errno;
    syscall(SYS_prctl, (long)AGENT_OPTION, (long)call, argument, 0L, 0L);
    errno = saved;
}
