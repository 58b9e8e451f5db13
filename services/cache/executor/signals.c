#include "services/cache/executor/signals.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"

static sigset_t held_signals(void) {
    static const int job_control[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(job_control); i++)
        sigdelset(&signals, job_control[i]);
    return signals;
}

void signals_hold(struct signal_state *saved) {
    sigset_t signals = held_signals();
    sigprocmask(SIG_BLOCK, &signals, &saved->mask);
    /* Were it ignored, the tool's exit status would be lost. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &saved->child_action);
}

void signals_restore(const struct signal_state *saved) {
    sigaction(SIGCHLD, &saved->child_action, NULL);
    sigprocmask(SIG_SETMASK, &saved->mask, NULL);
}

int signals_open(void) {
    sigset_t signals = held_signals();
    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

static bool ends_the_build(int number) {
    struct sigaction action;
    return (number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP) &&
           sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

int signals_forward(int fd, pid_t tool, bool even_terminals) {
    int interruption = 0;
    struct signalfd_siginfo events[16];
    ssize_t size = read(fd, events, sizeof(events));
    for (ssize_t i = 0; i < size / (ssize_t)sizeof(events[0]); i++) {
        int number = (int)events[i].ssi_signo;
        bool from_terminal = events[i].ssi_code == SI_KERNEL &&
                             (number == SIGINT || number == SIGQUIT || number == SIGWINCH);
        /* Such as the SIGPIPE of the launcher's own write. */
        bool is_own = number == SIGCHLD || events[i].ssi_pid == (uint32_t)getpid();
        if (tool > 0 && !is_own && (even_terminals || !from_terminal))
            kill(tool, number);
        if (ends_the_build(number))
            interruption = number;
    }
    return interruption;
}

void signals_die_of(int number) {
    /* The tool has left its core file, if any. */
    prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL);
    signal(number, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(128 + number);
}
