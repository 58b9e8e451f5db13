/* The agents' side of agent.h. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "services/cache/observer/agent/agent.h"

#define EXPORT __attribute__((visibility("default")))

#define CALLER __builtin_return_address(0)

/* Defines a function under two names, free of the C library's declaration of it, which may give
 * other types, or promise that a pointer is never NULL. */
#define EXPORT_AS(name, other_name, result, parameters)              \
    EXPORT result agent_##name parameters __asm__(#name);            \
    EXPORT result agent_##other_name parameters __asm__(#other_name) \
        __attribute__((alias(#name)));                               \
    result agent_##name parameters

static inline void call_observer(enum agent_call call, const void *argument, bool is_guests) {
    int saved = errno;
    syscall(SYS_prctl, (long)AGENT_OPTION, (long)call, argument, (long)is_guests, 0L);
    errno = saved;
}

/* As the first argument of a system call, this lets it through the filter. */
static inline long unobserved(int argument) {
    return (long)AGENT_TAG << 32 | (uint32_t)argument;
}

/* If that code is not the tool's own, tells the observer that the thread's next call is a guest's,
 * and returns true. */
bool guest_announce(const void *caller);

/* If that code is the tool's own, tells the observer so before a call of getcwd. */
void host_announce(const void *caller);

/* In a host: whether the code was loaded after the start. */
bool is_guest(const void *caller);
