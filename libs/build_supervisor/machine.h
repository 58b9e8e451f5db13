/* What this process may use of its machine, by its affinity and its control groups. */
#pragma once

#include <stdint.h>

uint32_t machine_count_cores(void);
/* What is available now; 0 if that is not known. */
uint64_t machine_memory_bytes(void);
/* So far: in its control group, or else on the machine. */
uint64_t machine_count_oom_kills(void);
