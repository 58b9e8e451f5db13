/* stopwatch RUNS FILE... -- COMMAND...
 *
 * Prints the nanoseconds from spawn to exit of each run. The files are removed before each, outside
 * the timed span. With "-" for RUNS there is a run for each line of stdin, which becomes the
 * command's last argument. It is in C because a script's own overhead is a good part of a hit. */
#include <spawn.h>
#include <stdbool.h>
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
    bool reads_lines = strcmp(argv[1], "-") == 0;
    char line[256];
    for (long runs = strtol(argv[1], NULL, 10);
         reads_lines ? !!fgets(line, sizeof(line), stdin) : runs > 0; runs--) {
        if (reads_lines) {
            line[strcspn(line, "\n")] = '\0';
            argv[argc - 1] = line;
        }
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
