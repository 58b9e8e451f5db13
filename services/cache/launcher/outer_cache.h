/* Finds out whether another compiler cache, or a distributor such as distcc, started this launcher.
 *
 * Such a program files the compiler's output under the command that it was given. Flags that the
 * launcher adds behind its back would put a remapped object under the plain command, for builds
 * that never asked for one.
 *
 * The usual ones are known by their names. Any other shows itself by how it got the command:
 *
 * 1. As its arguments. So whatever has this compile in its own command line counts as a cache,
 *    unless it is known to keep nothing, as libtool is.
 * 2. From a client. Under `kiln build`, any ancestor that has a named socket or pipe open counts
 *    as such a server. So does one that has detached itself from the build.
 *
 * To take a program for a cache wrongly costs only the hits in other checkouts. */
#pragma once

#include <stdbool.h>

/* Looks at the launcher's ancestors, up to the build tool. */
bool outer_cache_is_present(char *const *argv, const char *source, bool is_in_build);
