/* The shell in which shell_calls.c has the command of `system` or `popen` run. */
#pragma once

#include <paths.h>

#define BEFORE_COMMAND "; exec " _PATH_BSHELL " -c -- "
#define AFTER_COMMAND " sh"

/* Its caller never learns its process id. So if the arguments are those of such a shell, it notes
 * its own start in the log of the build in `directory`. */
void wrapped_shell_note_start(const char *directory, int argc, char **argv, char **envp);
