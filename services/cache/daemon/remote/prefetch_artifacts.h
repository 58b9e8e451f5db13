#pragma once

#include "services/cache/daemon/remote/prefetch_state.h"

/* Step 2 of prefetch.h. Several threads run it. */
void prefetch_artifacts(struct prefetch *prefetch);
