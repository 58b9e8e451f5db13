/* A depfile as the compiler would have written it in another checkout: where lines break depends on
 * the length of the paths. */
#pragma once

#include "services/cache/action/move.h"
#include "services/cache/tools/table.h"

/* The run's tools tell the compiler. Returns false for a file that it would not have laid out so.
 */
bool depfile_move(const struct move *move, tool_set tools, struct span text, struct buffer *out);
