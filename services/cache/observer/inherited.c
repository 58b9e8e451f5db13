#include "services/cache/observer/inherited.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "libs/base/file.h"
#include "services/cache/observer/jobserver.h"

static int add_inherited(void *context, int dir_fd, const char *name, int type) {
    struct inherited *inherited = context;
    int fd = (int)strtol(name, NULL, 10);
    struct stat status;
    if (jobserver_owns_fd(fd) || fd == STDOUT_FILENO || fd == STDERR_FILENO ||
        fcntl(fd, F_GETFD) != 0 || fstat(fd, &status) < 0)
        return 0;
    if (inherited->count == MAX_INHERITED)
        return -EMFILE;
    inherited->fds[inherited->count] = fd;
    inherited->stamps[inherited->count++] = stamp_from_stat(&status);
    return 0;
}

int inherited_collect(struct inherited *ret) {
    ret->count = 0;
    return directory_visit(AT_FDCWD, "/proc/self/fd", add_inherited, ret);
}

void inherited_remove(struct inherited *inherited, int fd) {
    for (size_t i = 0; i < inherited->count; i++) {
        if (inherited->fds[i] == fd) {
            inherited->fds[i] = inherited->fds[--inherited->count];
            inherited->stamps[i] = inherited->stamps[inherited->count];
        }
    }
}
