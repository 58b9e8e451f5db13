/* Finds out whether another compiler cache, or a distributor such as distcc, started this launcher.
 *
 * Such a program files the compiler's output under the command that it was given. Flags that the
 * launcher adds behind its back would put a remapped object under the plain command, for builds
 * that never asked for one. */
#pragma once

#include <stdbool.h>

/* Looks at the launcher's ancestors, up to the build tool. */
bool outer_cache_is_present(void);
