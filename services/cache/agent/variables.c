/* What rustc's agent has beside paths.c. Its macros read variables, the clock and the working
 * directory with no observed call to show it. */
#undef _FORTIFY_SOURCE /* its headers would define these functions too */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "services/cache/agent/call.h"
#include "services/cache/agent/unlock.h"

__attribute__((constructor)) static void start(void) {
    call_observer(AGENT_REPORTS_VARIABLES, NULL, NULL);
}

EXPORT char *getenv(const char *name) {
    call_observer(AGENT_READS_VARIABLE, name, CALLER);
    return unlock_takes(name) ? "1" : find_variable(name);
}

/* The observer preloads nothing into a setuid program. */
EXPORT char *secure_getenv(const char *name) {
    return getenv(name);
}

EXPORT char *getcwd(char *buf, size_t size) {
    call_observer(AGENT_READS_DIRECTORY, NULL, CALLER);
    char own[PATH_MAX];
    if (syscall(SYS_getcwd, buf ?: own, buf ? size : sizeof(own)) < 0)
        return NULL;
    /* The kernel has another word for a directory outside the root. */
    if (*(buf ?: own) != '/') {
        errno = ENOENT;
        return NULL;
    }
    size_t needed = buf ? 0 : strlen(own) + 1;
    if (!buf && (buf = malloc(size > needed ? size : needed)))
        memcpy(buf, own, needed);
    return buf;
}

EXPORT int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    if (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE)
        call_observer(AGENT_READS_CLOCK, NULL, CALLER);
    return (int)syscall(SYS_clock_gettime, (long)clock_id, tp);
}
