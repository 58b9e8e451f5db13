#include "services/cache/launcher/compile_lock.h"

#include <fcntl.h>

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"

enum {
    MIN_PAUSE_MS = 1,
    MAX_PAUSE_MS = 50,
    /* The other may be stuck, on a pager that reads none of its diagnostics for one. */
    MAX_WAIT_SECONDS = 600,
};

/* Unrelated projects run the very same `gcc -c main.c`, hence the source's content. */
static off_t offset_of(struct span command, const char *source) {
    struct checksum parts[2] = {checksum_of(command)};
    struct stat status;
    if (stat(source, &status) == 0 && S_ISREG(status.st_mode)) {
        AUTO(fd) int fd = open(source, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        checksum_of_file(fd, &parts[1]);
    }
    uint64_t bits;
    memcpy(&bits, checksum_of((struct span){parts, sizeof(parts)}).bytes, sizeof(bits));
    return (off_t)(bits >> 2);
}

static bool is_running(pid_t pid) {
    char path[64];
    char text[256] = "";
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    fd_read_full(fd, text, sizeof(text) - 1);
    const char *name_end = strrchr(text, ')');
    return name_end && !text_after(name_end, ") T");
}

/* The pid of the launcher that holds the byte, or 0. */
static pid_t holder_of(int fd, struct flock lock) {
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

struct compile_lock compile_lock_take(const char *kiln_dir, struct span command,
                                      const char *source) {
    char path[PATH_MAX];
    if (path_format(path, "%s/run/" COMPILE_LOCKS_FILE, kiln_dir) < 0)
        return (struct compile_lock){.fd = -1};
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return (struct compile_lock){.fd = -1};
    struct flock lock = {.l_type = F_WRLCK, .l_start = offset_of(command, source), .l_len = 1};
    if (fcntl(fd, F_SETLK, &lock) == 0)
        return (struct compile_lock){.fd = fd};

    /* If the holder stores nothing, all who waited go ahead together. */
    pid_t holder = holder_of(fd, lock);
    int64_t deadline = clock_monotonic_ns() + MAX_WAIT_SECONDS * NS_PER_SECOND;
    for (int pause_ms = MIN_PAUSE_MS; holder > 0 && holder_of(fd, lock) == holder &&
                                      is_running(holder) && clock_monotonic_ns() < deadline;
         pause_ms += pause_ms < MAX_PAUSE_MS)
        clock_sleep_ns(pause_ms * NS_PER_MS);
    fcntl(fd, F_SETLK, &lock);
    return (struct compile_lock){fd, .has_waited = true};
}
