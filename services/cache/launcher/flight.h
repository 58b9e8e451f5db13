/* Lets the same compile, asked for twice at once, run once.
 *
 * The launcher that runs it locks one byte of a file, at an offset that stands for the compile.
 * The kernel lets go of that however the launcher ends, and the daemon has no part in it. */
#pragma once

#include <stdbool.h>

#include "libs/base/buffer.h"

struct flight {
    int fd; /* closing it ends the flight; negative if there is none */
    bool has_waited;
};

/* Waits for the launcher that has the same command and source under way, if any: once, and not for
 * one that has been stopped. `source` may be empty. */
struct flight flight_begin(const char *kiln_dir, struct span command, const char *source);
