/* Lets the same compile, asked for twice at once, run once.
 *
 * The launcher that runs it locks one byte of a file, at an offset that stands for the compile.
 * A file lock is used, and not a table in the daemon, because the kernel releases it however the
 * launcher ends, and because it outlives a daemon that is killed. */
#pragma once

#include <stdbool.h>

#include "libs/base/buffer.h"

struct compile_lock {
    int fd; /* closing it releases the lock; negative if there is none */
    bool has_waited;
};

/* Waits for the launcher that has the same command and source under way, if any: once, and not for
 * one that has been stopped. `source` may be empty. */
struct compile_lock compile_lock_take(const char *kiln_dir, struct span command,
                                      const char *source);
