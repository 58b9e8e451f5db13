#pragma once

#include "services/trace/run/draft.h"

/* Applies the cap, analyzes the events, and completes the draft's `run` and `summary`, but for the
 * id, the labels, the time and the size. Writes the object of events to the empty file `events_fd`.
 */
int draft_finish(struct draft *draft, int events_fd);
