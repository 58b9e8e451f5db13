/* A depfile as the compiler would have written it in another checkout: where lines break depends on
 * the length of the paths. */
#pragma once

#include "services/cache/action/relocation.h"
#include "services/cache/tools/table.h"

/* The run's tools tell the compiler. Returns false for a file that it would not have laid
 * out so. */
bool depfile_relocate(const struct relocation *relocation, tool_set tools, struct span text,
                      struct buffer *out);
