/* The two ways in which a C compiler's output can depend on time.
 *
 * It expands a time macro, however that was spelled, by way of localtime. And for `#pragma GCC
 * dependency` it opens a file only for its mtime, so the observer is told which files it reads.
 * The pragma makes no such call for a file that has been included: see pragma.c. */
#undef _FORTIFY_SOURCE /* its headers would define these functions too */
#include <sys/mman.h>
#include <time.h>

#include "services/cache/observer/agent/call.h"
#include "services/cache/observer/agent/huge_pages.h"
#include "services/cache/observer/agent/journal.h"
#include "services/cache/observer/agent/paths.h"

EXPORT struct tm *localtime(const time_t *timer) {
    static struct tm result;
    call_observer(AGENT_TELLS_TIME, NULL, false);
    tzset();
    return localtime_r(timer, &result);
}

static void note_read(int fd) {
    struct journal *journal = paths_take_unread(fd) ? journal_enter() : NULL;
    if (!journal)
        return;
    struct stat status;
    if (syscall(SYS_fstat, unobserved(fd), &status) == 0)
        journal_add(journal, NOTE_READ, "", &status, "");
    journal_leave(journal);
}

EXPORT ssize_t read(int fd, void *buf, size_t nbytes) {
    note_read(fd);
    return syscall(SYS_read, (long)fd, buf, nbytes);
}

EXPORT_AS(pread, pread64, ssize_t, (int fd, void *data, size_t size, off_t offset)) {
    note_read(fd);
    return syscall(SYS_pread64, (long)fd, data, size, offset);
}

EXPORT_AS(mmap, mmap64, long,
          (void *address, size_t size, int protection, int flags, int fd, off_t offset)) {
    note_read(fd);
    long start = syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)fd, offset);
    if (start != -1 && (flags & MAP_ANONYMOUS) && !(flags & MAP_STACK) && (protection & PROT_WRITE))
        huge_pages_add_mapping((void *)start, size);
    return start;
}
