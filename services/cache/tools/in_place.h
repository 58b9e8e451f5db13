/* For a tool that rewrites a file in place, as strip does. */
#pragma once

#include "services/cache/tools/command.h"

/* An `edits` of tool.h. */
bool in_place_edits_any(const char *path);

/* A hit puts a new file in the old one's place. Sets the command's reason if anybody could tell
 * that from a write into the old one. */
void in_place_check(struct command *command, const char *path);
