/* One line on stderr that tells how far long work is. A terminal has it redrawn in place. Anywhere
 * else, as in a CI log, a new line comes every ten seconds. */
#pragma once

#include <stdint.h>

/* `total` is 0 if it is not known; `done` then counts bytes. */
void progress_show(const char *verb, const char *subject, uint64_t done, uint64_t total);
/* Before anything else is printed. */
void progress_clear(void);
