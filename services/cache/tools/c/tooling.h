/* What the programs share that have clang's front end inside, and take its flags from a compilation
 * database or from after "--". */
#pragma once

#include "services/cache/tools/markers.h"
#include "services/cache/tools/tool.h"

/* Fills in the command's source. */
void tooling_find_source(struct command *command);

/* A `refuse` of tool.h. No argument shows the flags of a database or of a file of settings. */
enum reason tooling_refuse_entry(const struct input_set *set, const struct result *result,
                                 const struct span *streams);

/* Members of a struct tool. The rules of clang itself see to precompiled headers. */
#define TOOLING_RULES                                                                      \
    .has_common_name = true, .brings = TOOL_BIT(TOOL_CLANG) | TOOL_BIT(TOOL_C_FRONT_END),  \
    .run.agent = AGENT_COMPILER, .run.has_preprocessor = true, .run.has_large_heap = true, \
    .entry.catalogs = NO_CATALOGS, .entry.refuse = tooling_refuse_entry,                   \
    .relocation.leaks_through_command = path_leak_in_any_run
