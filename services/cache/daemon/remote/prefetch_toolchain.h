#pragma once

#include "services/cache/daemon/remote/prefetch_state.h"

/* Step 3 of prefetch.h. */
void prefetch_toolchain(struct prefetch *prefetch);
