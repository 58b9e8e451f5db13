/* Arguments that come from a file, named as @FILE. The tool reads the file itself, so its content
 * is an input like any other; this only lets the cache see the flags in it. */
#pragma once

#include "services/cache/tools/command.h"

/* Replaces the command's arguments, if any names such a file. Returns why it cannot be cached, or
 * REASON_NONE. */
enum reason response_files_expand(struct command *command);
