#include "libs/trace_record/attached_perf.h"

#include <sys/socket.h>

#include "libs/base/process.h"
#include "libs/base/text.h"

void observer_cleanup(struct observer *observer) {
    if (observer->id <= 0)
        return;
    close(observer->fd);
    process_wait(MOVE_LEAVING(observer->id, 0));
}

int observer_start(struct flag_list *arguments, pid_t process, const sigset_t *mask,
                   struct observer *ret, struct error *err) {
    char flag[32];
    snprintf(flag, sizeof(flag), "--pid=%d", (int)process);
    int fds[2];
    int r = vector_push(arguments, flag) ?: vector_push(arguments, "cat") ?: vector_push(arguments, NULL);
    if (r < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_wrap(err, r ?: negative_errno(), "start perf");
    pid_t id = fork();
    if (id == 0) {
        /* Ctrl-C is for the command, which may take its time to end. */
        setsid();
        sigprocmask(SIG_SETMASK, mask, NULL);
        if (dup2(fds[1], STDIN_FILENO) >= 0 && dup2(fds[1], STDOUT_FILENO) >= 0)
            execv(arguments->items[0], (char *const *)arguments->items);
        _exit(process_status_of_error(negative_errno()));
    }
    r = id < 0 ? negative_errno() : 0;
    close(fds[1]);
    if (r < 0) {
        close(fds[0]);
        return error_wrap(err, r, "start perf");
    }
    *ret = (struct observer){id, fds[0]};
    char echo = '\n';
    if (send(ret->fd, &echo, 1, MSG_NOSIGNAL) != 1 ||
        TEMP_FAILURE_RETRY(read(ret->fd, &echo, 1)) != 1)
        return error_set(err, -ESRCH, "perf recorded nothing");
    return 0;
}
