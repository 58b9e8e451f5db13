#include "services/cache/tools/in_place.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/ownership.h"

bool in_place_edits_any(const char *path) {
    return true;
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
    char real[PATH_MAX];
    if (realpath(path, real) && access(real, R_OK) == 0 && (opener ?: in_place_try_open)(path) &&
        !file_has_attributes(real) && !would_inherit(path, status.st_gid))
        return;
    command->reason = REASON_SIDE_EFFECT;
    command->culprit = path;
}
