/* Compilers look for headers and crates by the thousand. This makes their open, realpath and
 * statx calls without a stop, and notes what came of each.
 *
 * It only saves time: a call that it declines, or never sees, stops as in any other program.
 *
 * The symbolic links that realpath follows are inputs too. gcc resolves the links of a system
 * header first and then opens the result, so no open shows them. */
#undef _FORTIFY_SOURCE /* its headers would define these functions too */
#include "services/cache/observer/agent/paths.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/clock.h"
#include "services/cache/observer/agent/call.h"
#include "services/cache/observer/agent/journal.h"

enum {
    MAX_SYMLINKS = 40,
    MAX_UNREAD_FDS = 1024,
    /* Up to this size, one flush of a new header costs less than hashing it for each compile. */
    MAX_FLUSHED_BYTES = 1 << 20,
};

static bool is_unread[MAX_UNREAD_FDS];

/* What a path of /proc means depends on who asks. */
struct journal *paths_enter(const char *path) {
    return path && *path && strncmp(path, "/proc/", strlen("/proc/")) != 0 ? journal_enter() : NULL;
}

/* 0 if it cannot be read, at which every file is fresh. */
static int64_t read_clock_ns(void) {
    struct timespec now;
    if (syscall(SYS_clock_gettime, unobserved(CLOCK_REALTIME_COARSE), &now) < 0)
        return 0;
    return timespec_to_ns(now);
}

/* Only the observer can hold the compiler until the clock tick of such a file has passed. */
static bool is_fresh(const struct stat *status, int64_t now_ns) {
    struct stamp stamp = stamp_from_stat(status);
    return S_ISREG(stamp.mode) && (now_ns == 0 || stamp_unsettled_ns(&stamp, now_ns, 0) > 0);
}

/* Whether any change from now on will alter the stamp. If not, the observer sees to the file. */
static bool arm(int fd, const struct stat *status) {
    if (!S_ISREG(status->st_mode))
        return true;
    struct stamp stamp = stamp_from_stat(status);
    int64_t now_ns = read_clock_ns();
    return !is_fresh(status, now_ns) &&
           stamp_arm(fd, &stamp, now_ns, stamp.size <= MAX_FLUSHED_BYTES);
}

/* Returns false if the call is to be made again, observed. */
static bool open_unobserved(struct journal *journal, enum note_kind kind, const char *path,
                            int flags, int *ret) {
    int fd = *ret = (int)syscall(SYS_openat, unobserved(AT_FDCWD), path, (long)flags);
    if (fd < 0) {
        if (errno == ENOENT)
            journal_add(journal, kind, path, NULL, "");
        return errno == ENOENT;
    }
    struct stat status;
    if (syscall(SYS_fstat, unobserved(fd), &status) < 0 || !arm(fd, &status)) {
        close(fd);
        return false;
    }
    journal_add(journal, kind, path, &status, "");
    return true;
}

/* After the observer has seen the call, the note only tells it that the agent has too. */
static int open_noted(struct journal *journal, enum note_kind kind, const char *path, int flags) {
    int fd;
    struct stat status;
    if (!open_unobserved(journal, kind, path, flags, &fd)) {
        fd = openat(AT_FDCWD, path, flags);
        if (fd >= 0 && syscall(SYS_fstat, unobserved(fd), &status) == 0)
            journal_add(journal, kind, path, &status, "");
    }
    if (fd >= 0 && fd < MAX_UNREAD_FDS)
        is_unread[fd] = kind == NOTE_OPEN;
    return fd;
}

bool paths_take_unread(int fd) {
    if (fd < 0 || fd >= MAX_UNREAD_FDS || !is_unread[fd])
        return false;
    is_unread[fd] = false;
    return true;
}

EXPORT int open(const char *file, int oflag, ...) {
    mode_t mode = 0;
    if ((oflag & O_CREAT) || (oflag & O_TMPFILE) == O_TMPFILE) {
        va_list arguments;
        va_start(arguments, oflag);
        mode = va_arg(arguments, mode_t);
        va_end(arguments);
    }
    bool is_plain = !guest_announce(CALLER) && (oflag & ~(O_NOCTTY | O_CLOEXEC)) == O_RDONLY;
    struct journal *journal = is_plain ? paths_enter(file) : NULL;
    if (!journal)
        return openat(AT_FDCWD, file, oflag, mode);
    int fd = open_noted(journal, NOTE_OPEN, file, oflag);
    journal_leave(journal);
    return fd;
}

EXPORT int open64(const char *file, int oflag, ...) __attribute__((alias("open")));

int paths_open_for_stream(struct journal *journal, const char *path, int flags) {
    return open_noted(journal, NOTE_STREAM, path, flags);
}

bool paths_statx(const char *path, unsigned mask, struct statx *ret) {
    struct journal *journal = paths_enter(path);
    if (!journal)
        return false;
    /* The stamp comes first, so any later change shows. */
    struct stat status;
    bool is_done = syscall(SYS_newfstatat, unobserved(AT_FDCWD), path, &status, 0L) == 0 &&
                   S_ISREG(status.st_mode) && !is_fresh(&status, read_clock_ns()) &&
                   syscall(SYS_statx, unobserved(AT_FDCWD), path, 0L, (long)mask, ret) == 0 &&
                   ret->stx_ino == status.st_ino;
    if (is_done)
        journal_add(journal, NOTE_STAT, path, &status, "");
    journal_leave(journal);
    return is_done;
}

/* Appends `path` to `resolved`, which has no links and no final slash. */
static bool walk(const char *path, char *resolved, int *link_count) {
    if (*path == '/')
        *resolved = '\0';
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        char *end = resolved + strlen(resolved);
        if (length <= 2 && strspn(path, ".") == length) {
            if (length == 2 && end > resolved)
                *strrchr(resolved, '/') = '\0';
            continue;
        }
        if (end + length + 2 > resolved + PATH_MAX)
            return false;
        *end = '/';
        *(char *)mempcpy(end + 1, path, length) = '\0';
        char target[PATH_MAX];
        long size =
            syscall(SYS_readlinkat, unobserved(AT_FDCWD), resolved, target, sizeof(target) - 1);
        if (size < 0 && errno == EINVAL)
            continue;
        if (size < 0 || ++*link_count > MAX_SYMLINKS)
            return false;
        target[size] = *end = '\0';
        if (!walk(target, resolved, link_count))
            return false;
    }
    return true;
}

/* Returns 1 with the result in `resolved`, 0 for an absent path, or -1 to leave it to the C
 * library. gcc asks for each path that it is about to try, so most are absent. */
static int resolve_unobserved(struct journal *journal, const char *path, char *resolved) {
    struct stat status;
    if (syscall(SYS_newfstatat, unobserved(AT_FDCWD), path, &status, 0L) < 0) {
        if (errno != ENOENT)
            return -1;
        journal_add(journal, NOTE_REALPATH, path, NULL, "");
        return 0;
    }
    int link_count = 0;
    if (*path != '/' || !walk(path, resolved, &link_count) || !*resolved)
        return -1;
    journal_add(journal, NOTE_REALPATH, path, &status, resolved);
    return 1;
}

static char *resolve(const char *name, char *resolved, const void *caller) {
    char real_path[PATH_MAX];
    int found = -1;
    struct journal *journal = paths_enter(name);
    if (journal) {
        found = resolve_unobserved(journal, name, real_path);
        journal_leave(journal);
    }
    /* The C library begins with getcwd. */
    if (found < 0 && name && *name && *name != '/')
        host_announce(caller);
    if (found == 0)
        return NULL;
    char *result = found < 0 ? canonicalize_file_name(name) : strdup(real_path);
    if (!result || !resolved)
        return result;
    size_t size = strlen(result) + 1;
    if (size <= PATH_MAX)
        memcpy(resolved, result, size);
    else
        errno = ENAMETOOLONG;
    free(result);
    return size <= PATH_MAX ? resolved : NULL;
}

EXPORT char *realpath(const char *name, char *resolved) {
    return resolve(name, resolved, CALLER);
}

/* What a fortified compiler calls instead. */
EXPORT char *__realpath_chk(const char *name, char *resolved, size_t size);
char *__realpath_chk(const char *name, char *resolved, size_t size) {
    return resolve(name, resolved, CALLER);
}
