/* `kiln build` hands a program to the launcher by its name alone. This takes a second look. */
#pragma once

#include <stdbool.h>

/* Whether the program is to run as any other of the build's does: it only shares a tool's name, or
 * its command could never hit. */
bool redirected_is_left_alone(const char *path, char *const *argv);
