/* Writes the difference between the first states of a step's paths and their last as a tree
 * (action/tree.h), in either direction. */
#pragma once

#include "services/cache/observer/step/recorder.h"

/* Call it first: looks at each changed path again, and marks those that are not as they were. */
void step_find_changes(struct step_recorder *step);

/* Lists the changes, or refuses the step. */
void step_describe_changes(struct step_recorder *step, struct tree *ret);
/* Writes those to a new file. Refuses the step if that fails, or if a file is changing. */
void step_write_tree(struct step_recorder *step, const struct tree *tree, const char *path);

/* Whether it has edited a file or made a directory that other jobs may be using too. */
bool step_may_share_changes(const struct step_recorder *step);
bool step_can_be_undone(struct step_recorder *step);
/* Leaves no file if it cannot be. */
void step_write_undo(struct step_recorder *step, const char *path);
