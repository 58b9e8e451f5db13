/* Preloaded, it moves the monotonic clock ahead, so that a test need not wait for a timeout.
 *
 * Each timed wait of gRPC's or Kiln's ends after one tick, and its caller then looks at the clock
 * again. A variable says when the clock skips:
 *
 * - CLOCK_SKIPS_FOR is a directory with a file for each silent server, which is named as its port
 *   or its unix socket. While the process is connected to one of them, each tick takes a second. So
 *   one that is short of a core skips nothing meanwhile, nor does one with only healthy servers.
 * - CLOCK_SKIPS_PAUSE is a number of seconds. They pass at once when a thread first starts to wait
 *   for more than half as long, and a line on stderr says so.
 * - CLOCK_AHEAD_BY is a file. The clock is a second ahead for each of its bytes. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
    TICK_MS = 50,
    TICK_NS = TICK_MS * 1000000,
    NS_PER_SECOND = 1000000000,
    MAX_FD = 256,
};

static atomic_long skipped_secs;
static atomic_long last_skip_ns;

typedef long syscall_function(long number, ...);

static syscall_function *real_syscall(void) {
    static syscall_function *_Atomic found;
    if (!found)
        found = (syscall_function *)dlsym(RTLD_NEXT, "syscall");
    return found;
}

static long ns_of(const struct timespec *time) {
    return time->tv_sec * NS_PER_SECOND + time->tv_nsec;
}

static struct timespec time_of(long ns) {
    return (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
}

static long real_ns(clockid_t clock) {
    struct timespec now = {0};
    real_syscall()(SYS_clock_gettime, clock, &now);
    return ns_of(&now);
}

static bool leads_to_silent_server(int fd, const char *directory) {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_in ip; /* IPv6 has its port in the same place */
    } peer = {.local = {0}};
    if (getpeername(fd, &peer.any, &(socklen_t){sizeof(peer) - 1}) < 0)
        return false;
    char path[PATH_MAX];
    if (peer.any.sa_family == AF_UNIX)
        snprintf(path, sizeof(path), "%s%s", directory, strrchr(peer.local.sun_path, '/') ?: "/-");
    else
        snprintf(path, sizeof(path), "%s/%d", directory, ntohs(peer.ip.sin_port));
    return access(path, F_OK) == 0;
}

static bool has_silent_server(void) {
    const char *directory = getenv("CLOCK_SKIPS_FOR");
    if (!directory || access(directory, F_OK) < 0)
        return false;
    for (int fd = 0; fd < MAX_FD; fd++)
        if (leads_to_silent_server(fd, directory))
            return true;
    return false;
}

static void tick(void) {
    long now_ns = real_ns(CLOCK_MONOTONIC);
    long last_ns = last_skip_ns;
    if (now_ns - last_ns >= TICK_NS &&
        atomic_compare_exchange_strong(&last_skip_ns, &last_ns, now_ns) && has_silent_server())
        skipped_secs++;
}

static long seconds_ahead(void) {
    const char *path = getenv("CLOCK_AHEAD_BY");
    struct stat file;
    return skipped_secs + (path && stat(path, &file) == 0 ? file.st_size : 0);
}

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int r = (int)real_syscall()(SYS_clock_gettime, clock_id, tp);
    if (r == 0 && (clock_id == CLOCK_MONOTONIC || clock_id == CLOCK_MONOTONIC_COARSE))
        tp->tv_sec += seconds_ahead();
    return r;
}

static void skip_if_long(long wait_secs) {
    static atomic_flag has_skipped = ATOMIC_FLAG_INIT;
    long seconds = strtol(getenv("CLOCK_SKIPS_PAUSE") ?: "0", NULL, 10);
    if (seconds == 0 || wait_secs <= seconds / 2 || atomic_flag_test_and_set(&has_skipped))
        return;
    skipped_secs += seconds;
    fprintf(stderr, "the clock has skipped %ld seconds\n", seconds);
}

/* Kiln's condition variables wait in this way. */
int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock_id,
                           const struct timespec *abstime) {
    __typeof__(pthread_cond_clockwait) *real_wait = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
    if (clock_id != CLOCK_MONOTONIC)
        return real_wait(cond, mutex, clock_id, abstime);
    long now_ns = real_ns(CLOCK_MONOTONIC);
    skip_if_long(abstime->tv_sec - seconds_ahead() - now_ns / NS_PER_SECOND);
    long left_ns = ns_of(abstime) - seconds_ahead() * NS_PER_SECOND - now_ns;
    if (left_ns <= 0)
        return ETIMEDOUT;
    struct timespec end = time_of(now_ns + (left_ns < TICK_NS ? left_ns : TICK_NS));
    int r = real_wait(cond, mutex, clock_id, &end);
    return r == ETIMEDOUT && left_ns > TICK_NS ? 0 : r;
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout) {
    int count = epoll_pwait(epfd, events, maxevents, timeout > TICK_MS ? TICK_MS : timeout, NULL);
    if (count == 0 && timeout > TICK_MS)
        tick();
    return count;
}

/* The GPU's client library counts these waits, and reads no clock. */
int poll(struct pollfd *fds, nfds_t nfds, int timeout) {
    if (timeout > TICK_MS && has_silent_server())
        timeout = TICK_MS;
    struct timespec time = time_of(timeout * 1000000L);
    return ppoll(fds, nfds, timeout < 0 ? NULL : &time, NULL);
}

/* Abseil's condition variables wait in this way, until a time of the wall clock. */
long syscall(long sysno, ...) {
    va_list list;
    va_start(list, sysno);
    void *words[6];
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(list, void *);
    va_end(list);
    bool is_timed = sysno == SYS_futex && ((long)words[1] & FUTEX_CLOCK_REALTIME) && words[3];
    long end_ns = is_timed ? real_ns(CLOCK_REALTIME) + TICK_NS : 0;
    struct timespec end = time_of(end_ns);
    bool is_cut_short = is_timed && ns_of(words[3]) > end_ns;
    long r = real_syscall()(sysno, words[0], words[1], words[2], is_cut_short ? &end : words[3],
                            words[4], words[5]);
    if (is_cut_short && r < 0 && errno == ETIMEDOUT) {
        tick();
        errno = ETIMEDOUT;
    }
    return r;
}
