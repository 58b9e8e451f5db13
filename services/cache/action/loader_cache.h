/* glibc's ld.so.cache as an input.
 *
 * The file changes with each package that is installed, and differs between any two machines. A run
 * depends only on what it says of the libraries that the run's programs looked for. */
#pragma once

#include <stdbool.h>

#include "libs/base/buffer.h"

/* `list` is of names that each end in a slash. */
bool name_list_has(const char *list, const char *name);

/* Appends the file's answers for those names; or the whole file, if its format is not known. */
void loader_cache_extract(struct span file, const char *names, struct buffer *out);
