/* Runs `kiln heap COMMAND` on the calling process's profile, where the program cannot notice it:
 * with no SIGCHLD, no child to wait for, and none of its descriptors but standard error.
 *
 * Even the C API's runner is such a command, because a thread inside the program would change its
 * forks, signals and memory. */
#pragma once

#include <stdbool.h>

/* The flags end in NULL. If it `waits`, a failure of the command is -EIO. */
int helper_run(const char *command, const char *const *flags, bool waits);
