#include "services/cache/observer/call.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "libs/base/text.h"
#include "services/cache/observer/tracee.h"

struct proc_path proc_path_of(pid_t pid, int fd) {
    struct proc_path path;
    if (fd == AT_FDCWD)
        snprintf(path.text, sizeof(path.text), "/proc/%d/cwd", pid);
    else
        snprintf(path.text, sizeof(path.text), "/proc/%d/fd/%d", pid, fd);
    return path;
}

bool read_link(const char *link, char *target) {
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return target[0] == '/' && !text_ends_with(target, " (deleted)");
}

bool anchor_path(const struct syscall *call, int dir_fd, struct path_storage *storage,
                 struct named_path *ret) {
    *ret = (struct named_path){.path = storage->path};
    const char *rest = text_after(storage->path, "/proc/self/cwd");
    if (rest && (!*rest || *rest == '/')) {
        rest += strspn(rest, "/");
        ret->path = *rest ? rest : ".";
        dir_fd = AT_FDCWD;
    }
    if (!ret->path[0] || ret->path[0] == '/' ||
        (dir_fd == AT_FDCWD && !call->decoder->left_directory))
        return true;
    ret->base = storage->base;
    return read_link(proc_path_of(call->pid, dir_fd).text, storage->base);
}

bool read_path(const struct syscall *call, unsigned path, unsigned dir_fd,
               struct path_storage *storage, struct named_path *ret) {
    return tracee_read_string(call->pid, argument(call, path), storage->path) &&
           anchor_path(call, dir_fd ? (int)argument(call, dir_fd) : AT_FDCWD, storage, ret);
}

bool read_socket_path(const struct syscall *call, struct path_storage *storage,
                      struct named_path *ret) {
    struct sockaddr_un address = {0};
    size_t size = (uint32_t)argument(call, 3);
    if (size > sizeof(address) || !tracee_read(call->pid, argument(call, 2), &address, size) ||
        address.sun_family != AF_UNIX)
        return false;
    path_format(storage->path, "%.*s", (int)sizeof(address.sun_path), address.sun_path);
    bool is_anchored = anchor_path(call, AT_FDCWD, storage, ret);
    ret->follow = true;
    return is_anchored;
}

bool keeps_ids(const struct syscall *call) {
    uint32_t current = call->rule->number == SYS_setresuid ? geteuid() : getegid();
    for (unsigned i = 1; i <= 3; i++)
        if ((uint32_t)argument(call, i) != UINT32_MAX && (uint32_t)argument(call, i) != current)
            return false;
    return true;
}

struct expectation decode_look(const struct syscall *call) {
    struct named_path path = call->path;
    path.follow &= !(argument(call, call->rule->flags) & AT_SYMLINK_NOFOLLOW);
    return recorder_look(call->recorder, call->pid, path);
}
