/* What other parts of an agent use of paths.c. */
#pragma once

#include "services/cache/observer/agent/journal.h"
#include <stdbool.h>
#include <sys/stat.h>

/* Whether the descriptor has come from open, and this is the first time that anyone asks. */
bool paths_take_unread(int fd);

/* A statx with no flags and no stop. Returns false if the call is to be made again, observed. */
bool paths_statx(const char *path, unsigned mask, struct statx *ret);

/* Returns the calling thread's journal, which it must leave again; or NULL to decline the call. */
struct journal *paths_enter(const char *path);
/* As open does. `flags` are those of a plain read. */
int paths_open_for_stream(struct journal *journal, const char *path, int flags);
