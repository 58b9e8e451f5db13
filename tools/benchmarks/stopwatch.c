/* stopwatch RUNS FILE... -- COMMAND...
 *
 * Prints the nanoseconds from spawn to exit of each run. The files are removed before each, outside
 * the timed span. It is in C because a script's own overhead is a good part of a hit. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libs/base/clock.h"

int main(int argc, char **argv) {
    int dashes = 2;
    while (dashes < argc && strcmp(argv[dashes], "--") != 0)
        dashes++;
    if (dashes + 1 >= argc) {
        fputs("usage: stopwatch RUNS FILE... -- COMMAND...\n", stderr);
        return 2;
    }
    char **command = argv + dashes + 1;
    for (long runs = strtol(argv[1], NULL, 10); runs > 0; runs--) {
        for (int i = 2; i < dashes; i++)
            unlink(argv[i]);
        int64_t mark = clock_monotonic_ns();
        pid_t pid;
        int status;
        if (posix_spawn(&pid, command[0], NULL, NULL, command, environ) != 0 ||
            waitpid(pid, &status, 0) < 0 || status != 0) {
            fprintf(stderr, "stopwatch: %s failed\n", command[0]);
            return 1;
        }
        printf("%llu\n", (unsigned long long)clock_lap_ns(&mark));
    }
    return 0;
}
