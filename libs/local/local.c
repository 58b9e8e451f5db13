#include "libs/local/local.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

bool local_is_below_home(const char *path) {
    return path[0] == '~' && (path[1] == '/' || !path[1]);
}

int local_resolve_path(const char *path, char *ret, struct error *err) {
    if (path[0] == '/')
        return path_format(ret, "%s", path);
    if (local_is_below_home(path)) {
        const char *home = getenv("HOME");
        if (!home || home[0] != '/')
            return error_set(err, -ENOENT, "HOME is not set, which %s needs", path);
        return path_format(ret, "%s%s", home, path + 1);
    }
    char cwd[PATH_MAX];
    return getcwd(cwd, sizeof(cwd)) ? path_format(ret, "%s/%s", cwd, path) : negative_errno();
}

int local_find_dir(const char *given, char *ret, struct error *err) {
    const char *dir = given ? given : getenv("KILN_DIR");
    const char *cache_home = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    int r;
    if (dir && dir[0])
        r = local_resolve_path(dir, ret, err);
    else if (cache_home && cache_home[0] == '/')
        r = path_format(ret, "%s/kiln", cache_home);
    else if (home && home[0] == '/')
        r = path_format(ret, "%s/.cache/kiln", home);
    else
        return error_set(err, -ENOENT, "none of KILN_DIR, XDG_CACHE_HOME and HOME is set");
    return r < 0 ? error_wrap(err, r, "find KILN_DIR") : 0;
}

int local_open_run_dir(const char *dir, struct error *err) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/run", dir);
    if (r >= 0)
        r = directory_create(AT_FDCWD, path, 0700);
    if (r < 0)
        return error_wrap(err, r, "cannot write to KILN_DIR (%s)", dir);

    AUTO(fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_wrap(err, negative_errno(), "cannot use KILN_DIR (%s)", dir);
    if (status.st_uid != geteuid())
        return error_set(err, -EPERM, "KILN_DIR (%s) belongs to another user", dir);
    if ((status.st_mode & 0077) && fchmod(fd, 0700) < 0)
        return error_wrap(err, negative_errno(), "make %s private", path);
    return MOVE_FD(fd);
}

struct local_path local_path_of(int run_fd, const char *name, const char *suffix) {
    struct local_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d/%s%s", run_fd, name, suffix);
    return path;
}

int local_connect(const char *dir, const char *file) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO(fd) int run_fd = -1;
    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/run/%s", dir, file) >=
        (int)sizeof(address.sun_path)) {
        char path[PATH_MAX];
        if (path_format(path, "%s/run", dir) < 0)
            return -ENAMETOOLONG;
        run_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (run_fd < 0)
            return negative_errno();
        snprintf(address.sun_path, sizeof(address.sun_path), "%s",
                 local_path_of(run_fd, file, "").text);
    }
    AUTO(fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return negative_errno();
    pid_t peer = local_peer(fd);
    return peer < 0 ? peer : MOVE_FD(fd);
}

pid_t local_peer(int socket_fd) {
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return negative_errno();
    return peer.uid == geteuid() ? peer.pid : -EPERM;
}
