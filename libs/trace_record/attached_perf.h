/* A perf that records the command from outside.
 *
 * A command that perf started itself would get perf's PATH and other variables, its signal mask,
 * and a SIGTERM after Ctrl-C. So the command stays this program's own child, with its own streams,
 * signals and exit status:
 *
 * 1. The command's process is made, and held before it executes anything.
 * 2. `perf record --pid=ID cat` starts, and records for as long as that `cat` runs.
 * 3. The cat's input and output are ours. Its echo of one byte shows that the recording has begun.
 * 4. When the command has ended, we close the cat's input, and perf finishes its file. */
#pragma once

#include <signal.h>

#include "libs/base/flags.h"

/* Zero is none. */
struct attached_perf {
    pid_t id;
    int fd;
};
/* Ends it, and waits until its file is whole. */
void attached_perf_cleanup(struct attached_perf *perf);

/* Adds to `arguments`, which are those of `perf record`. Returns -ESRCH if that did not start, and
 * has said why. Clean up after a failure too. */
int attached_perf_start(struct attached_perf *perf, struct flag_list *arguments, pid_t process,
                        const sigset_t *mask, struct error *err);
