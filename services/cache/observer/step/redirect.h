/* Hands the tools and the steps that a step starts to the launcher.
 *
 * `kiln build` does that with a preloaded library, and variables that lead to it. A step is not to
 * see either, and its observer has a simpler way: it changes the path of the execve to that of its
 * own program, and leaves the arguments and the environment alone. The launcher then asks what it
 * stands for (step_link.h). */
#pragma once

#include "services/cache/observer/step/recorder.h"

/* The caller is stopped at an execve of `path`, which is a file. */
void step_redirect(struct step_recorder *step, const char *path, const struct path_node *program,
                   uint64_t argv_address);

/* The caller has become another program. */
void step_start_program(struct step_recorder *step);
