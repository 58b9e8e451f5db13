/* A driver finds its parts by some hundred calls of stat and access, and a linker opens its inputs
 * with fopen. This spares them the stops, as paths.c does, and so halves what a small miss adds. */
#undef _FORTIFY_SOURCE /* its headers would define these functions too */

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "services/cache/observer/agent/call.h"
#include "services/cache/observer/agent/journal.h"
#include "services/cache/observer/agent/paths.h"

/* The C library's other name for its own fopen. */
FILE *library_fopen(const char *path, const char *mode) __asm__("_IO_fopen");

enum {
    MAX_BUFFERED_FDS = 64,
    BLOCK_BYTES = 4096,
};

/* Returns 1 if it is there, 0 if not, or -1 if the call is to be made again, observed. */
static int look_unobserved(const char *path, struct stat *ret) {
    struct journal *journal = paths_enter(path);
    if (!journal)
        return -1;
    int found = syscall(SYS_newfstatat, unobserved(AT_FDCWD), path, ret, 0L) == 0;
    if (found || errno == ENOENT)
        journal_add(journal, NOTE_LOOK, path, found ? ret : NULL, "");
    else
        found = -1;
    journal_leave(journal);
    return found;
}

static int stat_path(const char *path, struct stat *ret) {
    int found = look_unobserved(path, ret);
    if (found < 0)
        return (int)syscall(SYS_newfstatat, (long)AT_FDCWD, path, ret, 0L);
    return found ? 0 : -1;
}

EXPORT_AS(stat, stat64, int, (const char *path, struct stat *ret)) {
    return stat_path(path, ret);
}

/* What a program calls that was built before glibc 2.33. */
EXPORT_AS(__xstat, __xstat64, int, (int version, const char *path, struct stat *ret)) {
    return stat_path(path, ret);
}

EXPORT_AS(access, __access, int, (const char *path, int mode)) {
    struct stat status;
    int found = look_unobserved(path, &status);
    if (found == 0)
        return -1;
    return (int)syscall(SYS_faccessat, found > 0 ? unobserved(AT_FDCWD) : AT_FDCWD, path,
                        (long)mode);
}

/* To choose a buffer by itself, the C library would call fstat, which stops. */
static FILE *stream_of(int fd) {
    static char buffers[MAX_BUFFERED_FDS][BLOCK_BYTES];
    FILE *stream = fdopen(fd, "r");
    if (!stream)
        close(fd);
    else if (fd < MAX_BUFFERED_FDS)
        setvbuf(stream, buffers[fd], _IOFBF, BLOCK_BYTES);
    return stream;
}

EXPORT_AS(fopen, fopen64, FILE *, (const char *path, const char *mode)) {
    bool only_reads = *mode == 'r' && !mode[1 + strspn(mode + 1, "bet")];
    struct journal *journal = only_reads ? paths_enter(path) : NULL;
    if (!journal)
        return library_fopen(path, mode);
    int fd = paths_open_for_stream(journal, path, O_RDONLY | (strchr(mode, 'e') ? O_CLOEXEC : 0));
    journal_leave(journal);
    return fd < 0 ? NULL : stream_of(fd);
}
