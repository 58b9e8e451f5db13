/* Goes through all threads' events in the order of tracks.h. */
#pragma once

#include "libs/base/quota.h"
#include "services/trace/run/tracks.h"

/* A result other than 0 ends the work, and a negative one is passed on. */
typedef int merge_sink(void *context, uint64_t seq_no, uint32_t thread, const struct event *event);

/* Starts at the time or at the number, whichever is later. The blocks that are open at once are
 * counted against the quota, which may be NULL. */
int merge_events(const struct tracks *tracks, uint64_t start_ns, uint64_t start_seq_no,
                 struct quota *quota, merge_sink *sink, void *context, struct error *err);
