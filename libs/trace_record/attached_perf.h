/* A perf that records a process from outside, for as long as `cat` runs under it. The cat's input
 * and output are ours, so its echo shows that the recording has begun, and it ends when we do. */
#pragma once

#include <signal.h>

#include "cli/trace/client.h"

/* Zero is none. */
struct observer {
    pid_t id;
    int fd;
};
/* Ends it, and waits until its file is whole. */
void observer_cleanup(struct observer *observer);

/* Adds to `arguments`, which are those of `perf record`. Returns -ESRCH if that did not start, and
 * has said why. */
int observer_start(struct flag_list *arguments, pid_t process, const sigset_t *mask,
                   struct observer *ret, struct error *err);
