#include "libs/base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

static int check_executable(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || eaccess(path, X_OK) < 0)
        return negative_errno();
    return S_ISREG(status.st_mode) ? 0 : -EACCES;
}

static int search_path(const char *name, char *ret) {
    int result = -ENOENT;
    for (const char *rest = getenv("PATH") ?: "/bin:/usr/bin"; *name; rest++) {
        int length = (int)strcspn(rest, ":");
        int r = path_format(ret, "%.*s%s/%s", length, rest, length ? "" : ".", name);
        if (r == 0)
            r = check_executable(ret);
        if (r == 0)
            return 0;
        if (r == -EACCES && access(ret, F_OK) == 0)
            result = r;
        rest += length;
        if (!*rest)
            break;
    }
    return result;
}

static int check_path(const char *path, char *ret) {
    int r = path_format(ret, "%s", path);
    return r < 0 ? r : check_executable(ret);
}

int process_find_program(const char *name, char *ret, struct error *err) {
    int r = strchr(name, '/') ? check_path(name, ret) : search_path(name, ret);
    return r < 0 ? error_wrap(err, r, "run %s", name) : 0;
}

int process_status_of_error(int code) {
    return code == -ENOENT ? 127 : 126;
}

static bool is_released(int gate) {
    ssize_t size;
    while ((size = read(gate, &(char){0}, 1)) < 0 && errno == EINTR)
        continue;
    return size == 1;
}

static pid_t start(char *const *arguments, char *const *variables, const sigset_t *mask,
                   const int gate[2]) {
    /* While SIGCHLD is ignored, the kernel keeps no status to wait for. */
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
    pid_t id = fork();
    if (id != 0)
        return id < 0 ? negative_errno() : id;
    if (gate && (close(gate[0]) < 0 || !is_released(gate[1])))
        _exit(process_status_of_error(-ECANCELED));
    signal(SIGCHLD, inherited);
    sigprocmask(SIG_SETMASK, mask, NULL);
    for (; variables && *variables; variables++)
        putenv(*variables);
    execvp(arguments[0], arguments);
    int code = negative_errno();
    fprintf(stderr, "%s: run %s: %s\n", program_invocation_short_name, arguments[0],
            strerror(-code));
    _exit(process_status_of_error(code));
}

pid_t process_start(char *const *arguments, char *const *variables, const sigset_t *mask) {
    return start(arguments, variables, mask, NULL);
}

pid_t process_start_held(char *const *arguments, char *const *variables, const sigset_t *mask,
                         int *ret_gate) {
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return negative_errno();
    pid_t id = start(arguments, variables, mask, gate);
    close(gate[1]);
    if (id < 0)
        close(gate[0]);
    else
        *ret_gate = gate[0];
    return id;
}

void process_release(int gate) {
    send(gate, "", 1, MSG_NOSIGNAL);
}

int process_wait(pid_t id) {
    int status;
    while (waitpid(id, &status, 0) < 0)
        if (errno != EINTR)
            return negative_errno();
    return process_status_of_wait(status);
}

void process_capture(char *const *arguments, int stream, struct buffer *out) {
    AUTO(fd) int fd = memfd_create("kiln-output", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, stream);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO + STDERR_FILENO - stream, "/dev/null",
                                     O_WRONLY, 0);
    pid_t id;
    if (fd >= 0 && posix_spawn(&id, arguments[0], &actions, NULL, arguments, environ) == 0) {
        process_wait(id);
        lseek(fd, 0, SEEK_SET);
        fd_read_all(fd, 1 << 20, out);
    }
    posix_spawn_file_actions_destroy(&actions);
}
