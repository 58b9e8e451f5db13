/* Tells whether anything has been mounted or unmounted. Safe for any thread. */
#pragma once

#include <stdint.h>

/* A number other than 0 that stays the same while the table of mounts does. No other state of the
 * table, and no other daemon, has it. */
uint64_t mounts_epoch(void);

/* The same, or 0 if the table may have changed since that time, by the clock that stamps files. */
uint64_t mounts_epoch_since(int64_t time_ns);
