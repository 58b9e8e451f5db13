/* While the tool runs, a signal to the launcher is meant for the tool. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* What the launcher inherited, and the tool is to inherit. */
struct signal_state {
    sigset_t mask;
    struct sigaction child_action;
};

/* Holds back all signals but those of job control, which stop launcher and tool alike. */
void signals_hold(struct signal_state *saved);
void signals_restore(const struct signal_state *saved);

/* A descriptor that is readable while held signals are pending. */
int signals_open(void);

/* Passes pending signals on to the tool, unless that is 0. The terminal's reach it anyway, unless
 * they are older than the tool: `even_terminals`. Returns one of them that asks to end the build,
 * or 0. */
int signals_forward(int fd, pid_t tool, bool even_terminals);

/* Ends the launcher the way the tool ended. */
_Noreturn void signals_die_of(int number);
