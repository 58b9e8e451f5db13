/* An XRay log does not say which binary wrote it, only that program's argv[0] and process id. So
 * every process of a recorded command loads the witness, which leaves a link "ID STAMP NAME" to the
 * process's executable in the directory that WITNESS_VARIABLE names.
 *
 * It is loaded by LD_AUDIT, since AddressSanitizer refuses to run after a preloaded library. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WITNESS_VARIABLE "KILN_WITNESS_DIR"

/* It changes when the file is written or replaced, and is empty if there is none. */
struct witness_stamp {
    char text[64];
};

static inline struct witness_stamp witness_stamp(const char *path) {
    struct witness_stamp stamp = {""};
    struct stat status;
    if (stat(path, &status) == 0)
        snprintf(stamp.text, sizeof(stamp.text), "%llx-%llx-%llx.%lx",
                 (unsigned long long)status.st_ino, (unsigned long long)status.st_size,
                 (unsigned long long)status.st_ctim.tv_sec, (unsigned long)status.st_ctim.tv_nsec);
    return stamp;
}

/* `file` reaches the executable now, and `target` is its name for later. */
static inline int witness_leave_link(const char *directory, const char *argv0, pid_t id,
                                     const char *file, const char *target) {
    char link[PATH_MAX];
    const char *slash = strrchr(argv0, '/');
    int length = snprintf(link, sizeof(link), "%s/%d %s %s", directory, (int)id,
                          witness_stamp(file).text, slash ? slash + 1 : argv0);
    return length < PATH_MAX ? symlink(target, link) : -1;
}
