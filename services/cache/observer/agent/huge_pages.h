/* Has a compiler's or a linker's heap backed by huge pages.
 *
 * A quarter of a small compile's time goes into page faults, most of them on fresh heap. Taking the
 * heap 2 MiB at a time wins back what observing costs, for a few MiB more of memory. It changes no
 * result, and the observer allows it only where it cannot make an allocation fail. */
#pragma once

#include <stddef.h>

/* Before the program's own code runs. */
void huge_pages_start(void);
/* The program has made this anonymous mapping. */
void huge_pages_add_mapping(void *address, size_t size);
