/* Makes the tree that takes a step's changes back, so that the step can run a second time. */
#pragma once

#include "services/cache/observer/step/recorder.h"

bool step_has_done_nothing(struct step_recorder *step);
bool step_can_be_undone(struct step_recorder *step);
/* Whether other jobs may be using what it has changed, as a log that it has appended to. */
bool step_may_share_changes(const struct step_recorder *step);

/* A tree cannot put a file in a directory's place, or the reverse. So this removes what the step
 * has put there. Call it when all of the step's processes have ended. */
void step_clear_swapped_paths(struct step_recorder *step);
/* Leaves no file if it fails. */
void step_write_undo(struct step_recorder *step, const char *path);
