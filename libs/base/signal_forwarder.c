#include "libs/base/signal_forwarder.h"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"

static void add_signal(struct signal_forwarder *forwarder, int number) {
    struct sigaction action;
    if (forwarder->skips_ignored && sigaction(number, NULL, &action) == 0 &&
        action.sa_handler == SIG_IGN)
        return;
    sigaddset(&forwarder->held, number);
}

static void set_ending_signals(struct signal_forwarder *forwarder) {
    static const int ending[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigemptyset(&forwarder->held);
    for (size_t i = 0; i < ARRAY_SIZE(ending); i++)
        add_signal(forwarder, ending[i]);
}

/* `code` is the signal's si_code. What a terminal sends has reached the child already. */
static void forward(pid_t child, int number, int code) {
    if (code != SI_KERNEL)
        kill(child, number);
}

void signal_forwarder_hold(struct signal_forwarder *forwarder) {
    set_ending_signals(forwarder);
    sigaddset(&forwarder->held, SIGCHLD);
    if (forwarder->on_stop)
        add_signal(forwarder, SIGTSTP);
    sigprocmask(SIG_BLOCK, &forwarder->held, &forwarder->original_mask);
}

static bool asks_to_end(int number) {
    return number != SIGCHLD && number != SIGTSTP;
}

/* Returns when the process is continued. */
static void stop_self(void) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

static bool is_running(pid_t child) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}

void signal_forwarder_wait(struct signal_forwarder *forwarder, pid_t child) {
    struct timespec idle = timespec_from_ns(forwarder->idle_ns);
    while (is_running(child)) {
        siginfo_t info;
        int number = sigtimedwait(&forwarder->held, &info, forwarder->on_idle ? &idle : NULL);
        if (number < 0) {
            if (forwarder->on_idle)
                forwarder->on_idle(forwarder->context);
        } else if (number == SIGTSTP) {
            forwarder->on_stop(forwarder->context);
            stop_self();
        } else if (asks_to_end(number)) {
            forwarder->was_asked_to_end = true;
            forward(child, number, info.si_code);
        }
    }
}

void signal_forwarder_drop_pending(struct signal_forwarder *forwarder) {
    for (int number; (number = sigtimedwait(&forwarder->held, NULL, &(struct timespec){0})) > 0;)
        forwarder->was_asked_to_end |= asks_to_end(number);
}

void signal_forwarder_release(const struct signal_forwarder *forwarder) {
    sigprocmask(SIG_SETMASK, &forwarder->original_mask, NULL);
}

int signal_forwarder_open(struct signal_forwarder *forwarder) {
    set_ending_signals(forwarder);
    sigset_t blocked = forwarder->held;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, &forwarder->original_mask);
    int fd = signalfd(-1, &forwarder->held, SFD_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

bool signal_forwarder_take(int fd, pid_t child) {
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof(info)) != sizeof(info))
        return false;
    if (!child)
        return true;
    forward(child, (int)info.ssi_signo, info.ssi_code);
    return false;
}
