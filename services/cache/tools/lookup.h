/* How the rest of the cache finds tools, and asks those of a run. */
#pragma once

#include "services/cache/tools/tool.h"

/* NULL for TOOL_NONE. */
const struct tool *tool_with_id(enum tool_id id);

/* By its name alone, or NULL. */
const struct tool *tool_named(const char *path);

/* The tool's own bit, and those of the tools that it brings. */
tool_set tool_set_of(enum tool_id id);

#define ALL_TOOLS (TOOL_BIT(TOOL_COUNT) - 1)

/* The tool after `previous` in the set, the first for NULL, or NULL after the last. */
const struct tool *tool_set_next(tool_set set, const struct tool *previous);

#define FOR_EACH_TOOL(each, set) \
    for (const struct tool *each = NULL; (each = tool_set_next(set, each));)

/* That member of the first tool in the set that has it; else false or NULL. */
#define ANY_TOOL(set, member)                               \
    ({                                                      \
        static const struct tool no_tool;                   \
        const struct tool *with = tool_set_next(set, NULL); \
        while (with && !with->member)                       \
            with = tool_set_next(set, with);                \
        (with ?: &no_tool)->member;                         \
    })

/* Fills in `ret`, which needs its cleanup. `argv` must outlive it. */
void command_parse(char *const *argv, struct command *ret);

/* How to read the arguments of this tool, which may be NULL. */
const struct command_rules *tool_command_rules(const struct tool *tool);

/* Whether a name counts in a directory whose listing has this filter. */
bool tools_filter_admits(const char *filter, int dir_fd, const char *name);
/* The first reason that the run's tools give: see `refuse` of tool.h. */
enum reason tools_refuse_entry(const struct input_set *set, const struct result *result,
                               const struct span *streams);
/* See `has_refused_flag` of tool.h. */
bool tools_have_refused_flag(tool_set set, const struct finished_run *run);

/* `leaks_in_expansion` of the run's tools, or its default. */
bool tools_leak_in_expansion(struct path_review *review, struct span text,
                             enum expansion_kind *needs);

/* For the user: what it means that this kind of expansion has failed. */
const char *tools_explain_failed_expansion(enum expansion_kind kind);
