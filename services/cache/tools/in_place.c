#include "services/cache/tools/in_place.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

bool in_place_edits_any(const char *path) {
    return true;
}

/* Such as an ACL. Where there are security labels, every file has one. */
static bool has_attributes(int fd) {
    static const char label[] = "security.selinux";
    char names[sizeof(label)];
    ssize_t size = flistxattr(fd, names, sizeof(names));
    if (size < 0)
        return errno == ERANGE;
    return size > 0 && (size != sizeof(label) || memcmp(names, label, sizeof(label)) != 0);
}

/* Whether a new file there would get an ACL or a group that the old one lacks. */
static bool would_inherit(const char *path, gid_t group) {
    char directory[PATH_MAX];
    struct stat status;
    return path_format(directory, "%.*s.", (int)(path_basename(path) - path), path) < 0 ||
           stat(directory, &status) < 0 || ((status.st_mode & S_ISGID) && status.st_gid != group) ||
           getxattr(directory, "system.posix_acl_default", NULL, 0) > 0;
}

bool in_place_try_open(const char *path) {
    AUTO(fd) int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0;
}

static in_place_opener *opener;

void in_place_open_with(in_place_opener *function) {
    opener = function;
}

void in_place_check(struct command *command, const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && (opener ?: in_place_try_open)(path) && !has_attributes(fd) &&
        !would_inherit(path, status.st_gid))
        return;
    command->reason = REASON_SIDE_EFFECT;
    command->culprit = path;
}
