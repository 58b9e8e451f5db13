/* Whether a static program or a Go program is about to run another in a different root directory.
 *
 * No path leads to the auditor from there, and glibc complains of each LD_AUDIT that it cannot
 * load. So such a program is given none.
 *
 * 1. A program whose code has no call that changes the root cannot do it.
 * 2. One that has such a call, and no job control, is made for the purpose, as chroot is.
 * 3. One that has both may be a general way to start programs: busybox, an interpreter, or anything
 *    in Go or Rust, whose libraries bring these calls along. It may well drive a build, so it
 *    counts only if an argument names a root directory with a glibc of its own.
 *
 * Nothing here allocates or takes a lock. */
#pragma once

#include <stdbool.h>

/* `calls` is a set of enum system_calls. */
bool other_root_is_likely(unsigned calls, char *const *argv);
