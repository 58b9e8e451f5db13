#include "cli/run_bare.h"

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
