#include "services/cache/launcher/redirect/wrapped_shell.h"

#include <unistd.h>

#include "libs/build_log/programs.h"
#include "services/cache/launcher/redirect/process_clock.h"

void wrapped_shell_note_start(const char *directory, int argc, char **argv, char **envp) {
    if (argc != 5 || strcmp(argv[0], _PATH_BSHELL) != 0 || strcmp(argv[1], "-c") != 0 ||
        strcmp(argv[2], "--") != 0 || strcmp(argv[4], "sh") != 0)
        return;
    struct program_start start = {(uint64_t)getpid(), (uint64_t)getppid(), process_clock_now_ns(),
                                  .flags = PROGRAM_IS_NOTED_LATE};
    program_log_add_start(directory, &start, argv[0], (char *[]){argv[0], argv[1], argv[3], NULL},
                          envp);
}
