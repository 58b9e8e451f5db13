/* The pipe through which make and cargo share out cores. A tool takes tokens from it, and gives
 * them back; how many it gets changes no output. */
#pragma once

#include <stdbool.h>

bool jobserver_owns_fd(int fd);
/* Its named pipe, or /dev/fd/N for one of its descriptors. */
bool jobserver_owns_path(const char *path);
