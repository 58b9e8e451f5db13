/* Lays a build's programs out in time, as nested calls on threads of their own.
 *
 * A program goes beneath its parent if no sibling is there already, and otherwise on the first free
 * track. Commands are left out, since they have their lanes. */
#pragma once

#include "services/trace/sources/build.h"

/* Sets each program's track, and adds the threads and their events. */
int program_tracks_add(struct draft *draft, const struct logged_build *build);
