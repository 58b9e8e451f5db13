#include "services/cache/observer/jobserver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/variables.h"

struct jobserver {
    bool is_known;
    int fds[2];
    char fifo[PATH_MAX];
};

/* The value of the last --jobserver-auth or --jobserver-fds, with the flags after it; or NULL. */
static const char *find_address(void) {
    const char *address = NULL;
    for (const char *const *name = jobserver_variable_names; *name && !address; name++)
        for (const char *at = getenv(*name); at && (at = strstr(at, "--jobserver-")); at++)
            address = text_after(at, "--jobserver-auth=") ?: text_after(at, "--jobserver-fds=") ?: address;
    return address;
}

/* make names the descriptors to commands that do not inherit them, too. */
static int pipe_or_none(long fd) {
    struct stat status;
    return fd > STDERR_FILENO && fstat((int)fd, &status) == 0 && S_ISFIFO(status.st_mode) ? (int)fd
                                                                                          : -1;
}

/* Found once: the observer asks again after it has closed the descriptors. */
static const struct jobserver *find_jobserver(void) {
    static struct jobserver jobserver = {.fds = {-1, -1}};
    const char *address = jobserver.is_known ? NULL : find_address();
    const char *fifo = address ? text_after(address, "fifo:") : NULL;
    if (fifo) {
        path_format(jobserver.fifo, "%.*s", (int)strcspn(fifo, " "), fifo);
    } else if (address) {
        char *rest;
        jobserver.fds[0] = pipe_or_none(strtol(address, &rest, 10));
        jobserver.fds[1] = *rest == ',' ? pipe_or_none(strtol(rest + 1, NULL, 10)) : -1;
    }
    jobserver.is_known = true;
    return &jobserver;
}

bool jobserver_owns_fd(int fd) {
    const struct jobserver *jobserver = find_jobserver();
    return fd >= 0 && (fd == jobserver->fds[0] || fd == jobserver->fds[1]);
}

bool jobserver_owns_path(const char *path) {
    const char *number = text_after(path, "/dev/fd/");
    if (number)
        return jobserver_owns_fd((int)strtol(number, NULL, 10));
    return *path && strcmp(path, find_jobserver()->fifo) == 0;
}
