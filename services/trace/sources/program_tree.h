/* Makes a run's tree of programs out of those that a build's log tells of.
 *
 * 1. Each command is a program of the tree, also where the log has no start for it.
 * 2. A program lies within its parent's time. One that outlasts its parent goes to an ancestor, and
 *    one whose end is not known ends with its parent. One whose parent is not known goes to the
 * step within whose time it ran, or else to the build's command.
 * 3. A swarm of tiny programs is folded into its parent, which keeps their number and their time.
 *    Commands are never folded.
 *
 * A log that is older than these records gives no tree. */
#pragma once

#include "services/trace/sources/build.h"

/* The commands must be sorted, and have their durations. This adds to their flags. */
int program_tree_make(struct draft *draft, struct logged_build *build);
