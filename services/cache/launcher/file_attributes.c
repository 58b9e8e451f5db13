#include "services/cache/launcher/file_attributes.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "libs/base/error.h"

/* FS_IOC_GETFLAGS, which musl lacks. */
#define GET_FLAGS_REQUEST _IOR('f', 1, long)

/* Those of chattr; 0 on a file system that has none. */
static int flags_of(int fd) {
    int flags[2] = {0};
    return ioctl(fd, GET_FLAGS_REQUEST, flags) == 0 ? flags[0] : 0;
}

/* An ACL is one, and so is a security label. */
static bool has_attributes(int fd) {
    return flistxattr(fd, NULL, 0) > 0;
}

bool file_attributes_can_copy(int fd, int model_fd) {
    struct stat file;
    struct stat model;
    return fstat(fd, &file) == 0 && fstat(model_fd, &model) == 0 && S_ISREG(file.st_mode) &&
           file.st_dev == model.st_dev && file.st_uid == model.st_uid && !has_attributes(fd) &&
           !has_attributes(model_fd) && flags_of(fd) == flags_of(model_fd);
}

int file_attributes_copy(int fd, int model_fd) {
    struct stat file;
    struct stat model;
    if (fstat(fd, &file) < 0 || fstat(model_fd, &model) < 0)
        return negative_errno();
    if (file.st_gid != model.st_gid && fchown(fd, (uid_t)-1, model.st_gid) < 0)
        return negative_errno();
    if (file.st_mode != model.st_mode && fchmod(fd, model.st_mode & 07777) < 0)
        return negative_errno();
    return futimens(fd, NULL) < 0 ? negative_errno() : 0;
}
