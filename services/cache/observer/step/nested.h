/* Takes in what a launcher inside the step tells: see step_link.h. The inputs of a nested hit or
 * miss become the step's, unless the step has made them. */
#pragma once

#include "services/cache/observer/step/recorder.h"

/* `address` is that of a struct step_message in the caller. Returns true if it asks to leave. */
bool step_take_message(struct step_recorder *step, uint64_t address);
