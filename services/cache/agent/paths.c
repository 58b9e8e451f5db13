/* Compilers look for headers and crates by the thousand. This makes their open, realpath and
 * statx calls without a stop, and notes what came of each.
 *
 * It only saves time: a call that it declines, or never sees, stops as in any other program. */
#undef _FORTIFY_SOURCE /* its headers would define these functions too */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/clock.h"
#include "services/cache/agent/call.h"

#define UNOBSERVED_CWD ((long)AGENT_TAG << 32 | (uint32_t)AT_FDCWD)

enum {
    MAX_SYMLINKS = 40,
    MAX_THREADS = 4,
};

static struct journal journals[MAX_THREADS];
static long owner;
/* Against a signal handler that interrupts the agent. */
static volatile bool is_busy[MAX_THREADS];

/* The observer adds LD_PRELOAD only where there was none. Neither the program nor its children are
 * to see it. */
__attribute__((constructor)) static void start(void) {
    unsetenv("LD_PRELOAD");
    owner = getpid();
}

static struct journal *find_journal(void) {
    int64_t thread = syscall(SYS_gettid);
    for (struct journal *journal = journals; journal < journals + MAX_THREADS; journal++)
        if (journal->keeper == thread)
            return journal;
    /* A child may share this memory until it executes a program. */
    for (struct journal *journal = journals; journal < journals + MAX_THREADS; journal++) {
        if (!journal->keeper && getpid() == owner &&
            __sync_bool_compare_and_swap(&journal->keeper, 0, thread)) {
            call_observer(AGENT_KEEPS_JOURNAL, journal, NULL);
            return journal;
        }
    }
    return NULL;
}

/* Returns the calling thread's journal, or NULL to decline the call. */
static struct journal *enter(const char *path) {
    struct journal *journal = path && *path ? find_journal() : NULL;
    if (!journal || is_busy[journal - journals])
        return NULL;
    is_busy[journal - journals] = true;
    return journal;
}

static void leave(const struct journal *journal) {
    is_busy[journal - journals] = false;
}

/* `status` is NULL for an absent path. The kernel has accepted the path, so it is not too long. */
static void add_note(struct journal *journal, enum note_kind kind, const char *path,
                     const struct stat *status, const char *resolved) {
    size_t path_size = strlen(path) + 1;
    struct note note = {.kind = kind, .text_size = path_size + strlen(resolved) + 1};
    if (status)
        note.stamp = stamp_from_stat(status);
    if (journal->size + sizeof(note) + note.text_size > JOURNAL_BYTES)
        call_observer(AGENT_JOURNAL_IS_FULL, NULL, NULL);
    if (journal->size + sizeof(note) + note.text_size > JOURNAL_BYTES)
        return; /* the observer has failed to empty it, and has given up on the run */
    char *end = journal->bytes + journal->size;
    memcpy(end, &note, sizeof(note));
    memcpy(end + sizeof(note), path, path_size);
    memcpy(end + sizeof(note) + path_size, resolved, note.text_size - path_size);
    /* A signal handler's call may stop the thread anywhere, so the note counts only when whole. */
    __atomic_store_n(&journal->size, end - journal->bytes + sizeof(note) + note.text_size,
                     __ATOMIC_RELEASE);
}

/* Only the observer can hold the compiler until the clock tick of such a file has passed. */
static bool is_fresh(const struct stat *status) {
    struct stamp stamp = stamp_from_stat(status);
    struct timespec now;
    return S_ISREG(stamp.mode) && (syscall(SYS_clock_gettime, CLOCK_REALTIME_COARSE, &now) < 0 ||
                                   stamp_unsettled_ns(&stamp, timespec_to_ns(now), 0) > 0);
}

/* Returns false if the call is to be made again, observed. */
static bool open_unobserved(struct journal *journal, const char *path, int flags, int *ret) {
    int fd = *ret = (int)syscall(SYS_openat, UNOBSERVED_CWD, path, (long)flags);
    if (fd < 0) {
        if (errno == ENOENT)
            add_note(journal, NOTE_OPEN, path, NULL, "");
        return errno == ENOENT;
    }
    struct stat status;
    if (syscall(SYS_fstat, (long)fd, &status) < 0 || is_fresh(&status)) {
        close(fd);
        return false;
    }
    add_note(journal, NOTE_OPEN, path, &status, "");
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
    struct journal *journal = (oflag & ~(O_NOCTTY | O_CLOEXEC)) == O_RDONLY ? enter(file) : NULL;
    if (journal) {
        int fd;
        bool is_done = open_unobserved(journal, file, oflag, &fd);
        leave(journal);
        if (is_done)
            return fd;
    }
    return openat(AT_FDCWD, file, oflag, mode);
}

EXPORT int open64(const char *file, int oflag, ...) __attribute__((alias("open")));

/* Runtimes pass NULL to find out whether the kernel has the call. */
static bool is_crate(const char *path) {
    return path && (strstr(path, ".rmeta") || strstr(path, ".rlib"));
}

/* Only for the files of crates, at which rustc looks a hundred times in each run. */
EXPORT int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *buf) {
    bool is_plain = dirfd == AT_FDCWD && !flags && is_crate(path);
    struct journal *journal = is_plain ? enter(path) : NULL;
    if (journal) {
        /* The stamp comes first, so any later change shows. */
        struct stat status;
        bool is_done = syscall(SYS_newfstatat, UNOBSERVED_CWD, path, &status, 0L) == 0 &&
                       S_ISREG(status.st_mode) && !is_fresh(&status) &&
                       syscall(SYS_statx, UNOBSERVED_CWD, path, 0L, (long)mask, buf) == 0 &&
                       buf->stx_ino == status.st_ino;
        if (is_done)
            add_note(journal, NOTE_STAT, path, &status, "");
        leave(journal);
        if (is_done)
            return 0;
    }
    return (int)syscall(SYS_statx, (long)dirfd, path, (long)flags, (long)mask, buf);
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
        long size = syscall(SYS_readlinkat, UNOBSERVED_CWD, resolved, target, sizeof(target) - 1);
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
    if (syscall(SYS_newfstatat, UNOBSERVED_CWD, path, &status, 0L) < 0) {
        if (errno != ENOENT)
            return -1;
        add_note(journal, NOTE_REALPATH, path, NULL, "");
        return 0;
    }
    int link_count = 0;
    if (*path != '/' || !walk(path, resolved, &link_count) || !*resolved)
        return -1;
    add_note(journal, NOTE_REALPATH, path, &status, resolved);
    return 1;
}

EXPORT char *realpath(const char *name, char *resolved) {
    char own[PATH_MAX];
    int found = -1;
    struct journal *journal = enter(name);
    if (journal) {
        found = resolve_unobserved(journal, name, own);
        leave(journal);
    }
    char *result = found < 0 ? canonicalize_file_name(name) : found ? strdup(own) : NULL;
    if (result && *name != '/')
        call_observer(AGENT_READS_DIRECTORY, NULL, CALLER);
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

/* What a fortified compiler calls instead. */
EXPORT char *__realpath_chk(const char *name, char *resolved, size_t size);
char *__realpath_chk(const char *name, char *resolved, size_t size) {
    return realpath(name, resolved);
}
