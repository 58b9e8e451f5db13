/* The time, and what this process has used, for the records of libs/build_log/programs.h.
 *
 * These ask the kernel directly: a library such as faketime may stand in for the C library's. */
#pragma once

#include <stdint.h>

uint64_t process_clock_now_ns(void);

/* With the children that it has waited for. */
struct process_usage {
    uint64_t cpu_ns;
    uint64_t peak_bytes;
};
struct process_usage process_clock_usage(void);
