#include "services/cache/observer/observer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include "libs/base/error.h"
#include "libs/base/file.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/observer/tracee.h"
#include "services/cache/tools/variables.h"

enum {
    /* Without its tracer, a filtered process would see every file as missing: EXITKILL. */
    TRACE_OPTIONS = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |
                    PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                    PTRACE_O_EXITKILL,
    /* A step's filter stops no call on a descriptor from here on. */
    UNWATCHED_FD = 100,
};

void observer_send_report(int fd, const struct observer_report *report, struct span observation) {
    if (fd_write_all(fd, (struct span){report, sizeof(*report)}) == 0)
        fd_write_all(fd, observation);
    close(fd);
}

/* Leaves the build's process group and descriptors, so that neither Ctrl-C, Ctrl-Z nor a wait for
 * the end of a pipe concerns this process. `fds` are the two to keep. */
static void detach(int *fds) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    int null_fd = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null_fd, fd);
    int low = fds[0] < fds[1] ? fds[0] : fds[1];
    for (int fd = STDERR_FILENO + 1; fd < low; fd++)
        close(fd);
    fd_close_from(low + 1, fds[0] + fds[1] - low);
}

static _Noreturn void observe(const struct observer *observer, const struct observer_kind *kind,
                              const struct recorder_options *options, int tool_fd, int report_fd) {
    detach((int[]){tool_fd, report_fd});
    pid_t tool = 0;
    char attached = fd_read_full(tool_fd, &tool, sizeof(tool)) == sizeof(tool) &&
                    tracee_request(PTRACE_SEIZE, tool, 0, TRACE_OPTIONS | kind->trace_options) == 0;
    fd_write_all(tool_fd, (struct span){&attached, 1});
    close(tool_fd);
    /* The tool installs its filter meanwhile. If this fails, it is killed and run again bare. */
    struct observer_report failure = {REASON_CANNOT_OBSERVE, .disturbed = step_link_is_open()};
    if (attached)
        kind->trace(options, &observer->filter, tool, report_fd);
    else
        observer_send_report(report_fd, &failure, (struct span){0});
    _exit(0);
}

int observer_start(struct observer *observer, const struct observer_kind *kind,
                   const struct recorder_options *options) {
    *observer = (struct observer){0};
    int r = inherited_collect(&observer->filter.inherited);
    if (r < 0)
        return r;
    kind->make_filter(options, &observer->filter);
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return negative_errno();
    AUTO(fd) int tool_fd = fds[0];
    AUTO(fd) int far_tool_fd = fds[1];
    if (pipe2(fds, O_CLOEXEC) < 0)
        return negative_errno();
    AUTO(fd) int report_fd = fds[0];
    AUTO(fd) int far_report_fd = fds[1];

    observer->pid = fork();
    if (observer->pid < 0)
        return negative_errno();
    if (observer->pid == 0)
        observe(observer, kind, options, far_tool_fd, far_report_fd);
    observer->tool_fd = MOVE_FD(tool_fd);
    observer->report_fd = MOVE_FD(report_fd);
    return 0;
}

void observer_submit(const struct observer *observer) {
    variables_unset_switches();
    /* Yama lets only an ancestor trace, unless told otherwise. */
    prctl(PR_SET_PTRACER, (unsigned long)observer->pid, 0UL, 0UL, 0UL);
    pid_t self = getpid();
    char attached = false;
    /* Between two tracers, any call that the step's filter stops would fail. */
    int fd = step_link_is_open() ? fcntl(observer->tool_fd, F_DUPFD_CLOEXEC, UNWATCHED_FD)
                                 : observer->tool_fd;
    step_link_tell(STEP_LEAVE);
    if (send(fd, &self, sizeof(self), MSG_NOSIGNAL) == sizeof(self) &&
        fd_read_full(fd, &attached, 1) == 1 && attached)
        filter_install(&observer->filter);
    else if (step_link_is_open())
        _exit(EXIT_FAILURE);
}
