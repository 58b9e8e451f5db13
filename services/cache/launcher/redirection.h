/* The launcher's part in redirecting a build's tools to itself: see libs/build_log/session.h. */
#pragma once

/* For `kiln-cc --build ARGUMENTS...`. Returns only if those are too few. */
void redirection_start(char **arguments);

/* Takes all that `kiln build` added out of the environment, so that a tool runs, and is looked up,
 * as it is without. Returns the build's directory, or NULL outside a build. */
const char *redirection_leave(void);

/* After redirection_leave: becomes another cache, whose compilers are redirected in their turn. */
_Noreturn void redirection_resume(const char *path, char **argv);
