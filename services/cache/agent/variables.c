/* What rustc's agent has beside paths.c: its macros read variables and the clock with no system
 * call to show it. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "services/cache/agent/call.h"

__attribute__((constructor)) static void start(void) {
    call_observer(AGENT_REPORTS_VARIABLES, NULL);
}

EXPORT char *getenv(const char *name) {
    call_observer(AGENT_READS_VARIABLE, name);
    size_t length = strlen(name);
    for (char **entry = environ; length > 0 && entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* The observer preloads nothing into a setuid program. */
EXPORT char *secure_getenv(const char *name) {
    return getenv(name);
}

EXPORT int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    if (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE)
        call_observer(AGENT_READS_CLOCK, __builtin_return_address(0));
    return (int)syscall(SYS_clock_gettime, (long)clock_id, tp);
}
