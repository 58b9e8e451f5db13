/* Whether a run is bound to its checkout: whether a root's path could have reached its outputs.
 *
 * A search of the outputs finds the path where it stands as it is. The other tests rule out the
 * ways in which it could get there changed: measured, hashed, compressed or cut into pieces. Each
 * function returns true, and sets `cause`, if it finds a tie. */
#pragma once

#include "services/cache/common/cause.h"
#include "services/cache/common/result.h"
#include "services/cache/move.h"

/* By its flags, its programs, and the ways in which it got at its files. */
bool binding_in_run(const struct move *move, const struct input_set *set, struct cause *cause);

/* By the text of its inputs and its command. `moved` is the set in the new checkout, which has just
 * matched. */
bool binding_in_inputs(const struct move *move, const struct input_set *moved, struct span command,
                       struct cause *cause);

/* By an output other than a depfile. `fd` is the stored file, and `directory` the command's in the
 * new checkout. */
bool binding_in_output(const struct move *move, const struct input_set *set, const char *directory,
                       const struct output *output, int fd, struct cause *cause);
