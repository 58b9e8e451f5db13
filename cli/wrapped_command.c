#include "cli/wrapped_command.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "libs/base/process.h"

int run_bare(char *const *command, const char *what, const char *reason) {
    /* Standard error may be a file that `ulimit -f` has no room in either. */
    sighandler_t original = signal(SIGXFSZ, SIG_IGN);
    fprintf(stderr, "kiln: running without %s: %s\n", what, reason);
    signal(SIGXFSZ, original);
    execvp(*command, command);
    int r = negative_errno();
    fprintf(stderr, "kiln: %s: %s\n", *command, strerror(-r));
    return process_status_of_error(r);
}

int end_like_command(int wait_status) {
    /* A shell goes on with its script unless Ctrl-C has ended the program that it waits for. */
    if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGINT)
        raise(SIGINT);
    return process_status_of_wait(wait_status);
}
