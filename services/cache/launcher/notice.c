#include "services/cache/launcher/notice.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/observer/step_link.h"

enum {
    QUIET_SECONDS = 600,
};

static int open_marker(uint64_t id) {
    /* TMPDIR comes last, as some builds give each command its own. */
    const char *const directories[] = {"/tmp", getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR")};
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        char path[PATH_MAX];
        if (!directories[i] ||
            path_format(path, "%s/.kiln-notice-%u-%016" PRIx64, directories[i], geteuid(), id) < 0)
            continue;
        AUTO(fd) int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_uid == geteuid() && status.st_nlink == 1)
            return MOVE_FD(fd);
    }
    return -1;
}

static bool is_due(uint64_t id) {
    AUTO(fd) int fd = open_marker(id);
    struct stat status;
    if (fd < 0)
        return true;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0)
        return false;
    bool due = status.st_size == 0 || time(NULL) - status.st_mtime > QUIET_SECONDS;
    /* A size and an mtime take no room, so this works on a full disk. */
    return ftruncate(fd, 1) < 0 || futimens(fd, NULL) < 0 || due;
}

void notice_once(const char *dir, const char *format, ...) {
    /* It would be stored as a part of the step's text. */
    if (step_link_is_open())
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    uint64_t ids[2];
    memcpy(&ids[0], checksum_of((struct span){dir, strlen(dir)}).bytes, sizeof(ids[0]));
    memcpy(&ids[1], checksum_of((struct span){message, strlen(message)}).bytes, sizeof(ids[1]));
    if (is_due(ids[0] + ids[1]))
        dprintf(STDERR_FILENO, "kiln: %s\n", message);
}
