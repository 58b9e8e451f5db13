/* Delivers a stored file as a hard link, under KILN_HARD_LINK. It goes to one output at a time, so
 * that an edit of that output costs one miss and touches no other. */
#pragma once

#include "libs/base/staged_file.h"
#include "services/cache/action/result.h"

/* `path` and `fd` are the stored file's. `file` is new and empty, beside the output's place; the
 * link replaces it, or on failure it stays as it is. `is_linked_already` says that the old output
 * is that stored file. Keep `fd` open until the link has its name: it holds the lock. */
int hard_link_take(const char *path, int fd, const struct artifact *artifact,
                   bool is_linked_already, struct staged_file *file);
