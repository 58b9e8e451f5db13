#include "services/cache/launcher/redirect/process_clock.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/process.h"
#include "services/cache/launcher/redirect/freestanding.h"

enum {
    LARGE_PEAK_KIB = 32 << 10,
    STATUS_BYTES = 1024,
};

uint64_t process_clock_now_ns(void) {
    struct timespec now = {0};
    RAW_SYSCALL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)timespec_to_ns(now);
}

/* getrusage gives no less than the parent had when it forked. This figure is the program's own, but
 * too slow to read for each small one. */
static __attribute__((noinline)) long read_own_peak_kib(long fallback) {
    static const char field[] = "\nVmHWM:";
    char status[STATUS_BYTES];
    AUTO(fd) int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : pread(fd, status, sizeof(status) - 1, 0);
    status[size < 0 ? 0 : size] = '\0';
    const char *at = strstr(status, field);
    if (!at)
        return fallback;
    long kib = 0;
    at += strlen(field);
    for (at += strspn(at, " \t"); *at >= '0' && *at <= '9'; at++)
        kib = kib * 10 + (*at - '0');
    return *at == ' ' ? kib : fallback;
}

struct process_usage process_clock_usage(void) {
    struct rusage own = {0}, children = {0};
    RAW_SYSCALL(SYS_getrusage, RUSAGE_SELF, &own);
    RAW_SYSCALL(SYS_getrusage, RUSAGE_CHILDREN, &children);
    long kib = own.ru_maxrss < LARGE_PEAK_KIB ? own.ru_maxrss : read_own_peak_kib(own.ru_maxrss);
    return (struct process_usage){process_cpu_ns(&own) + process_cpu_ns(&children),
                                  (uint64_t)(kib > children.ru_maxrss ? kib : children.ru_maxrss) *
                                      1024};
}
