/* How the binary that wrote an XRay log is found. The log has only that program's argv[0] and its
 * process id.
 *
 * 1. Every process of a recorded command loads a small library, the auditor (xray_auditor.c).
 * 2. The auditor leaves a symbolic link "ID STAMP NAME" to the process's executable, in the
 *    directory that PROGRAM_LINKS_VARIABLE names.
 * 3. Afterwards xray.c matches each log to a link. The stamp shows whether the file is still the
 *    one that ran.
 *
 * The auditor is loaded through LD_AUDIT. A preloaded library would stay in the program, and
 * AddressSanitizer refuses to run after one. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRAM_LINKS_VARIABLE "KILN_WITNESS_DIR"

/* It changes when the file is written or replaced, and is empty if there is none. */
struct program_stamp {
    char text[64];
};

static inline struct program_stamp program_stamp(const char *path) {
    struct program_stamp stamp = {""};
    struct stat status;
    if (stat(path, &status) == 0)
        snprintf(stamp.text, sizeof(stamp.text), "%llx-%llx-%llx.%lx",
                 (unsigned long long)status.st_ino, (unsigned long long)status.st_size,
                 (unsigned long long)status.st_ctim.tv_sec, (unsigned long)status.st_ctim.tv_nsec);
    return stamp;
}

/* `file` reaches the executable now, and `target` is its name for later. */
static inline int program_link_create(const char *directory, const char *argv0, pid_t id,
                                      const char *file, const char *target) {
    char link[PATH_MAX];
    const char *slash = strrchr(argv0, '/');
    int length = snprintf(link, sizeof(link), "%s/%d %s %s", directory, (int)id,
                          program_stamp(file).text, slash ? slash + 1 : argv0);
    return length < PATH_MAX ? symlink(target, link) : -1;
}
