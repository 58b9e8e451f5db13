/* The critical path through all of a build's programs: what no number of cores would shorten.
 *
 * The files of commands show who needed whom. Of other programs only the order is known, so:
 *
 * 1. The child of a script, or of any ordinary program, needed all of its siblings that had ended,
 *    and the time that the parent itself has taken since.
 * 2. A scheduler, such as make, runs children one after the other also for want of job slots. So
 * its child needed only what the files show.
 * 3. But a child that takes long, and runs no compiler that would show its files, is taken to have
 *    needed the siblings before it, and to be needed by those after it. Generators and tests are
 *    such. */
#pragma once

#include "services/trace/builds/program_times.h"

struct path_part {
    uint32_t program; /* a `whole` of program_times.h */
    uint64_t duration_ns;
};

/* Zero is none. AUTO(program_path) releases one. */
struct program_path {
    uint64_t duration_ns;
    VECTOR(struct path_part) parts; /* one for each program, in the order of their first turns */
};
void program_path_cleanup(struct program_path *path);

int program_path_find(const struct run *run, const struct program_times *times,
                      struct program_path *ret);
