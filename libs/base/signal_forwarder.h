/* Lets the signals that ask a program to end (SIGHUP, SIGINT, SIGQUIT and SIGTERM) end the command
 * that it runs, and not the program itself, which still has work to do afterwards.
 *
 * 1. signal_forwarder_hold blocks them. Call it before the command and any thread are started, so
 *    that no signal is lost or taken by another thread.
 * 2. signal_forwarder_wait passes each on to the command. One that comes from the kernel is not
 *    passed on: a terminal sends its signals to both processes, and the command would get it twice.
 * 3. signal_forwarder_drop_pending discards those that came after the command had ended.
 * 4. signal_forwarder_release unblocks them.
 *
 * A program with a poll loop of its own uses signal_forwarder_open and signal_forwarder_take
 * instead, which follow the same rule. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Start with zeros, and set any of the options. */
struct signal_forwarder {
    /* A signal that this process ignores, as under nohup, is neither passed on nor counted. */
    bool skips_ignored;
    /* Called whenever no signal has come for `idle_ns`. */
    void (*on_idle)(void *context);
    int64_t idle_ns;
    /* Called before SIGTSTP stops this process. */
    void (*on_stop)(void *context);
    void *context;

    sigset_t held;
    sigset_t original_mask; /* from before the hold, for the command to start with */
    bool was_asked_to_end;  /* one of the four signals has come */
};

void signal_forwarder_hold(struct signal_forwarder *forwarder);
/* Returns when the child has ended, and leaves it to be waited for. */
void signal_forwarder_wait(struct signal_forwarder *forwarder, pid_t child);
void signal_forwarder_drop_pending(struct signal_forwarder *forwarder);
void signal_forwarder_release(const struct signal_forwarder *forwarder);

/* Blocks the four signals, and returns a descriptor that is readable when one has come; or a
 * negative errno. It also blocks SIGPIPE and SIGXFSZ, so that a failed write is only an error. */
int signal_forwarder_open(struct signal_forwarder *forwarder);
/* Reads one signal from that descriptor, and passes it on to `child`, which decides whether to end.
 * With a `child` of 0 the signal is for this program, and only then is the result true. */
bool signal_forwarder_take(int fd, pid_t child);
