/* For a command that cannot be profiled or recorded here, and is to run all the same. */
#pragma once

/* Warns that it runs without `what`, and becomes the command. If that fails, it returns the status
 * that a shell would give. */
int run_bare(char *const *command, const char *what, const char *reason);
