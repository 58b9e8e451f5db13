/* Each stream has a thread that ends the jobs for which nobody waits. While no job is held up, it
 * looks only once a millisecond, so a submission wakes no thread and a waiter races with none. */
#pragma once

#include "services/gpu/runtime/stream.h"

/* These two need the scheduler's lock. */
int watcher_start(struct stream *stream);
/* After the jobs have changed. */
void watchers_alert(struct kiln_gpu *gpu);

void watchers_stop(struct kiln_gpu *gpu);
