/* The three objects of a stored run. Each starts with the byte of its version.
 *
 *     summary   a kiln.trace.v1.Run
 *     tables    a zstd frame of: the strings and the sketches, each sized; the tables of functions,
 *               threads and blocks; the number of profiles; each one's nodes, totals and edges; and
 *               unless all are empty, the tables of items, costs, compiles, commands, needs and
 *               headers; and in version 2 that of programs
 *     events    the blocks, each a zstd frame of what batch.h describes
 *
 * A table is its numbers of rows and of columns, then the columns in turn. Each value is stored as
 * its difference from the one above, in zigzag form. Numbers are as buffer.h encodes them. */
#pragma once

#include "services/trace/run/run.h"

enum {
    RUN_FORMAT_VERSION = 1,
    /* Of tables that have programs. All else stays readable for a replica of an older release. */
    RUN_FORMAT_WITH_PROGRAMS = 2,
};

/* Takes the version off an object. Returns -EBADFD for another one. */
int format_open(struct span object, struct span *ret, struct error *err);

int format_write_tables(const struct run *run, struct buffer *out);
/* Checks that every index in them is within its table. Returns -EBADMSG if not. */
int format_read_tables(struct span object, struct run *ret, size_t *ret_bytes, struct error *err);
