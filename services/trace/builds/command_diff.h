/* Pairs the commands of two builds. */
#pragma once

#include "services/trace/run/run.h"

/* Either may be NULL. */
struct command_pair {
    const struct build_command *sides[2]; /* the base's first */
};
typedef VECTOR(struct command_pair) command_pair_vector;

bool command_pair_has_lost_hit(const struct command_pair *pair);

/* Commands are paired by name, and namesakes by output and then in their order. Leaves out queries,
 * and what is a hit in both. Gives those that turned from a hit into a run first; within that, and
 * after it, the greatest slowdown comes first. */
int command_diff(const struct run *const runs[2], command_pair_vector *ret);
