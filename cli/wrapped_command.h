/* For the commands of `kiln` that run a command of the user's, and end as that does. */
#pragma once

/* For a command that cannot be profiled or recorded here. Warns that it runs without `what`, and
 * becomes the command. If that fails, it returns the status that a shell would give. */
int run_bare(char *const *command, const char *what, const char *reason);

/* Dies of SIGINT if the command did. Otherwise it returns the status to exit with. */
int end_like_command(int wait_status);
