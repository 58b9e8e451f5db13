/* The agents' side of a journal (agent.h). */
#pragma once

#include <sys/stat.h>

#include "services/cache/observer/agent/agent.h"

/* Returns the calling thread's journal, which it must leave again; or NULL if it has none. */
struct journal *journal_enter(void);
void journal_leave(const struct journal *journal);

/* `status` is NULL for an absent path. Both strings are shorter than PATH_MAX. */
void journal_add(struct journal *journal, enum note_kind kind, const char *path,
                 const struct stat *status, const char *resolved);
