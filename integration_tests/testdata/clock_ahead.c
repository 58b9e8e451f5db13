/* Preloaded, it sets the wall clock ahead by CLOCK_AHEAD_SECS. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int r = (int)syscall(SYS_clock_gettime, clock_id, tp);
    const char *ahead = getenv("CLOCK_AHEAD_SECS");
    if (r == 0 && clock_id == CLOCK_REALTIME && ahead)
        tp->tv_sec += atol(ahead);
    return r;
}
