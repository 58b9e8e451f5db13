/* Whether a rule of the project's kiln.yaml makes a program a step.
 *
 * Nothing here allocates or takes a lock: it runs between vfork and exec. */
#pragma once

#include <stdbool.h>

bool steps_include(const char *build_directory, const char *path, char *const *argv);
