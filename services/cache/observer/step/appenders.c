#include "services/cache/observer/step/appenders.h"

#include <fcntl.h>
#include <unistd.h>

#include "libs/base/checksum.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

static off_t offset_of(const char *path) {
    uint16_t slot;
    memcpy(&slot, checksum_of((struct span){path, strlen(path)}).bytes, sizeof(slot));
    return (off_t)(slot * sizeof(uint64_t));
}

bool appenders_join(struct appenders *appenders, const char *directory, const char *path) {
    char table[PATH_MAX];
    if (!appenders->mark && path_format(table, "%s/appenders", directory) == 0)
        *appenders = (struct appenders){open(table, O_RDWR | O_CREAT | O_CLOEXEC, 0600),
                                        (uint64_t)clock_monotonic_ns() << 22 | (uint64_t)getpid()};
    struct flock own = {.l_type = F_RDLCK, .l_start = offset_of(path), .l_len = 1};
    struct flock other = {.l_type = F_WRLCK, .l_start = own.l_start, .l_len = 1};
    return appenders->mark && fcntl(appenders->fd, F_OFD_SETLK, &own) == 0 &&
           pwrite(appenders->fd, &appenders->mark, sizeof(uint64_t), own.l_start) > 0 &&
           fcntl(appenders->fd, F_OFD_GETLK, &other) == 0 && other.l_type == F_UNLCK;
}

bool appenders_is_latest(const struct appenders *appenders, const char *path) {
    uint64_t mark;
    return fd_read_at(appenders->fd, (uint64_t)offset_of(path), &mark, sizeof(mark)) >= 0 &&
           mark == appenders->mark;
}

void appenders_leave(struct appenders *appenders) {
    if (appenders->mark)
        close(appenders->fd);
    *appenders = (struct appenders){0};
}
