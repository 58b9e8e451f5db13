/* Memory that passes between processes. A descriptor opens a whole block for good, so each shared
 * buffer has a block of its own, and spans all of it. */
#pragma once

#include "services/gpu/runtime/buffer.h"

/* Gives a buffer of buffer_start its memory. Only a memfd's is zeroed. */
int sharing_allocate(struct kiln_gpu_buffer *buffer, enum kiln_gpu_sharing sharing,
                     struct kiln_gpu_quota *quota);

/* Tries each way that the driver offers, and strikes those that fail from the device's list. */
void sharing_probe(struct kiln_gpu *gpu);
