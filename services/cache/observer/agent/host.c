/* The agent of a host: see guests.c. The host's own calls go by unobserved, and a guest's are
 * announced first. */
#undef _FORTIFY_SOURCE /* its headers would define these functions too */
#include <fcntl.h>
#include <limits.h>
#include <time.h>

#include "services/cache/observer/agent/call.h"
#include "services/cache/observer/agent/paths.h"
#include "services/cache/tools/unlock.h"

/* --- Variables and the working directory. */

static char *read_variable(const char *name, const void *caller) {
    call_observer(AGENT_READS_VARIABLE, name, is_guest(caller));
    return unlock_takes(name) ? "1" : find_variable(name);
}

EXPORT char *getenv(const char *name) {
    return read_variable(name, CALLER);
}

/* The observer preloads nothing into a setuid program. */
EXPORT char *secure_getenv(const char *name) {
    return read_variable(name, CALLER);
}

EXPORT char *getcwd(char *buf, size_t size) {
    host_announce(CALLER);
    char directory[PATH_MAX];
    if (syscall(SYS_getcwd, buf ?: directory, buf ? size : sizeof(directory)) < 0)
        return NULL;
    /* The kernel has another word for a directory outside the root. */
    if (*(buf ?: directory) != '/') {
        errno = ENOENT;
        return NULL;
    }
    if (buf)
        return buf;
    size_t needed = strlen(directory) + 1;
    char *copy = malloc(size > needed ? size : needed);
    if (copy)
        memcpy(copy, directory, needed);
    return copy;
}

/* --- The clock and chance, which the C library would get with no system call. */

static int read_clock(clockid_t clock, struct timespec *ret, const void *caller) {
    return (int)syscall(SYS_clock_gettime, guest_announce(caller) ? clock : unobserved(clock), ret);
}

EXPORT int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    return read_clock(clock_id, tp, CALLER);
}

EXPORT time_t time(time_t *timer) {
    struct timespec now = {0};
    read_clock(CLOCK_REALTIME_COARSE, &now, CALLER);
    if (timer)
        *timer = now.tv_sec;
    return now.tv_sec;
}

EXPORT_AS(gettimeofday, __gettimeofday, int, (struct timeval * ret, void *zone)) {
    struct timespec now = {0};
    int r = read_clock(CLOCK_REALTIME, &now, CALLER);
    if (ret)
        *ret = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return r;
}

EXPORT_AS(getrandom, __getrandom, ssize_t, (void *data, size_t size, unsigned flags)) {
    return syscall(SYS_getrandom, data, size, (long)flags);
}

/* --- The status of files. */

static int stat_path(int dir_fd, const char *path, void *status, int flags, const void *caller) {
    guest_announce(caller);
    return (int)syscall(SYS_newfstatat, (long)dir_fd, path, status, (long)flags);
}

EXPORT_AS(stat, stat64, int, (const char *path, void *status)) {
    return stat_path(AT_FDCWD, path, status, 0, CALLER);
}

EXPORT_AS(lstat, lstat64, int, (const char *path, void *status)) {
    return stat_path(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW, CALLER);
}

EXPORT_AS(fstatat, fstatat64, int, (int dir_fd, const char *path, void *status, int flags)) {
    return stat_path(dir_fd, path, status, flags, CALLER);
}

/* rustc copies some outputs into place, and gives them the mode of the original. */
EXPORT int fchmod(int fd, mode_t mode) {
    host_announce(CALLER);
    return (int)syscall(SYS_fchmod, (long)fd, (long)mode);
}

/* A macro could take a directory for a lock, and a host does not. */
EXPORT int mkdir(const char *path, mode_t mode) {
    host_announce(CALLER);
    return (int)syscall(SYS_mkdirat, (long)AT_FDCWD, path, (long)mode);
}

/* rustc looks at these a hundred times in each run. */
static bool is_crate(const char *path) {
    return strstr(path, ".rmeta") || strstr(path, ".rlib");
}

EXPORT_AS(statx, __statx, int,
          (int dirfd, const char *path, int flags, unsigned mask, struct statx *buf)) {
    /* Runtimes pass NULL to find out whether the kernel has the call. */
    bool is_own = !guest_announce(CALLER) && path;
    if (is_own && dirfd == AT_FDCWD && !flags && is_crate(path) && paths_statx(path, mask, buf))
        return 0;
    return (int)syscall(SYS_statx, is_own && !*path ? unobserved(dirfd) : dirfd, path, (long)flags,
                        (long)mask, buf);
}
