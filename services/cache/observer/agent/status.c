/* Spares a tool the stop at each fstat, which the observer needs only for other code. */
#include "services/cache/observer/agent/call.h"

static int stat_descriptor(int fd, void *status, const void *caller) {
    return (int)syscall(SYS_fstat, guest_announce(caller) ? fd : unobserved(fd), status);
}

EXPORT_AS(fstat, fstat64, int, (int fd, void *status)) {
    return stat_descriptor(fd, status, CALLER);
}

/* What a program calls that was built before glibc 2.33. */
EXPORT_AS(__fxstat, __fxstat64, int, (int version, int fd, void *status)) {
    return stat_descriptor(fd, status, CALLER);
}
