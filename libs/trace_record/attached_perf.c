#include "libs/trace_record/attached_perf.h"

#include <sys/socket.h>

#include "libs/base/cleanup.h"
#include "libs/base/process.h"
#include "libs/base/vector.h"

void attached_perf_cleanup(struct attached_perf *perf) {
    if (perf->id <= 0)
        return;
    close(perf->fd);
    process_wait(MOVE_LEAVING(perf->id, 0));
}

int attached_perf_start(struct attached_perf *perf, struct flag_list *arguments, pid_t process,
                        const sigset_t *mask, struct error *err) {
    char flag[32];
    snprintf(flag, sizeof(flag), "--pid=%d", (int)process);
    if (vector_push(arguments, flag) < 0 || vector_push(arguments, "cat") < 0 ||
        vector_push(arguments, NULL) < 0)
        return error_wrap(err, -ENOMEM, "start perf");
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_wrap(err, negative_errno(), "start perf");
    pid_t id = fork();
    if (id == 0) {
        /* Ctrl-C is for the command, which may take its time to end. */
        setsid();
        sigprocmask(SIG_SETMASK, mask, NULL);
        if (dup2(fds[1], STDIN_FILENO) >= 0 && dup2(fds[1], STDOUT_FILENO) >= 0)
            execv(arguments->items[0], (char *const *)arguments->items);
        _exit(process_status_of_error(negative_errno()));
    }
    int r = id < 0 ? negative_errno() : 0;
    close(fds[1]);
    if (r < 0) {
        close(fds[0]);
        return error_wrap(err, r, "start perf");
    }
    *perf = (struct attached_perf){id, fds[0]};
    char echo = '\n';
    if (send(perf->fd, &echo, 1, MSG_NOSIGNAL) != 1 ||
        TEMP_FAILURE_RETRY(read(perf->fd, &echo, 1)) != 1)
        return error_set(err, -ESRCH, "perf recorded nothing");
    return 0;
}
