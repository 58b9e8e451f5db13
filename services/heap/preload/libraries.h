/* What the loader can tell of the program that the library finds itself in. */
#pragma once

#include <link.h>
#include <stdbool.h>

#include "libs/heap_ledger/format.h"

/* NULL for an address in none. It takes no lock. */
const struct link_map *library_of(const void *address);

/* Whether the program or one of its libraries was linked with this one. */
bool libraries_need_profiler(void);

/* Sets the header's coverage, and adds to its flags. It takes the loader's lock. */
void libraries_check_allocators(struct ledger_header *header);
