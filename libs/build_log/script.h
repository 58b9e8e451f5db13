/* The script that an interpreter runs, which names a command better than the interpreter does.
 *
 * Nothing here allocates or takes a lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* By its name: a shell, Python, Perl or the like. */
bool script_is_interpreter(const char *path);

/* Its index in `argv`: 2 for `sh -e ./libtool`. Returns 0 if `path` is no interpreter, or if an
 * option may stand for the script or change its meaning, as in `sh -c` and `python3 -m`. */
size_t script_find(const char *path, char *const *argv);
