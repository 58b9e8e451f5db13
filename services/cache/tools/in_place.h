/* For a tool that rewrites a file in place, as strip does. */
#pragma once

#include "services/cache/tools/command.h"

/* An `edits` of tool.h. */
bool in_place_edits_any(const char *path);

/* A hit puts a new file in the old one's place. Sets the command's reason if anybody could tell
 * that from a write into the old one. */
void in_place_check(struct command *command, const char *path);

/* Whether the file can be opened for writing. A program that is running cannot, and the tool would
 * fail on it. Inside a step, the launcher has the check go through a function that gives notice. */
typedef bool in_place_opener(const char *path);
in_place_opener in_place_try_open;
void in_place_open_with(in_place_opener *function);
