/* Sums up a step that has ended. */
#pragma once

#include "services/cache/observer/step/recorder.h"

/* Appends an input set and a result, unless the step is refused. The result has the step's tree if
 * it has succeeded and changed anything. */
void step_finish(struct step_recorder *step, int wait_status, struct buffer *observation);
