/* Masks the secrets (libs/base/mask.h) in a run's texts. That is done before a run is stored, and
 * again when one is read, since earlier releases stored them as they came.
 *
 * A recording may have a command line wherever it has a name: a trace of a build names its events
 * so, and a process may take one as its title. */
#pragma once

#include "services/trace/run/messages.h"
#include "services/trace/run/run.h"

void secrets_mask_summary(TRACE(Run) *summary);
/* After the last string has been added. The strings keep their ids. */
void secrets_mask_tables(struct run *run);
