/* Puts a step's tree in place, wholly or not at all.
 *
 * 1. New files, links and directories are made under temporary names.
 * 2. They get their own, in the order in which the step wrote them. Old files, and what is to be
 *    removed, get the temporary ones. An old file must be as the step had found it, and open
 *    nowhere. Up to here, a failure takes everything back.
 * 3. The old files and directories are removed.
 * 4. Directories get their modes, and all get their times. Those that came from the clock get the
 *    present time, a nanosecond apart and in their old order, so that make has nothing to do. */
#pragma once

#include "services/cache/action/tree.h"

/* `fd` has the tree's contents. With `is_undo`, it replaces whatever is in a change's place.
 * Returns -ENOTRECOVERABLE if it has failed and could not take all back; after any other failure
 * the files are as they were. */
int tree_deliver(const struct tree *tree, int fd, bool is_undo);
