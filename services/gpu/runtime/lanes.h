/* Which queue each lane gets. */
#pragma once

#include "services/gpu/runtime/api.h"

/* Fills in `lanes` from `queue_families`. Returns false if no family can compute. */
bool lanes_assign(struct kiln_gpu_device *device);
