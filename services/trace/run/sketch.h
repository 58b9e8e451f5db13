/* A block in a few dozen pieces, each a time and the stack from then on, for timelines.
 *
 * A piece is either one stretch between two events, and exact; or lasts no longer than the block's
 * resolution, and has the stack of its middle. The resolution is about a sixteenth of the block's
 * time without its long pauses. So a timeline whose steps are longer needs no events; and with
 * shorter steps the block covers many of them, which bounds the number of blocks that any timeline
 * reads.
 *
 * As bytes: for each piece its time since the one before plus 1, and its node; then a 0. */
#pragma once

#include "services/trace/run/batch.h"
#include "services/trace/run/run.h"

/* Sets the block's sketch from its analyzed events. */
void sketch_write(const struct event *events, struct block *block, struct buffer *sketches);

/* The piece that holds a time, which is not before the block's first event. */
struct event sketch_find(const struct run *run, const struct block *block, uint64_t time_ns);
