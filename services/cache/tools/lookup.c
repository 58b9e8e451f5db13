#include "services/cache/tools/lookup.h"

#include "libs/base/text.h"
#include "services/cache/tools/c/command.h"
#include "services/cache/tools/c/expansion.h"
#include "services/cache/tools/names.h"
#include "services/cache/tools/response_file.h"

static const struct tool *const tools[] = {
#define ROW(id, name, ...) &name##_tool,
    TOOLS(ROW)
#undef ROW
        NULL,
};

const struct tool *tool_with_id(enum tool_id id) {
    return tools[id];
}

const struct tool *tool_named(const char *path) {
    return tools[tool_id_named(path)];
}

tool_set tool_set_of(enum tool_id id) {
    return TOOL_BIT(id) | tools[id]->brings;
}

const struct tool *tool_set_next(tool_set set, const struct tool *previous) {
    bool has_passed = !previous;
    for (tool_set rest = set & ALL_TOOLS; rest; rest &= rest - 1) {
        const struct tool *tool = tools[__builtin_ctzll(rest)];
        if (has_passed)
            return tool;
        has_passed = tool == previous;
    }
    return NULL;
}

/* --- Commands. */

const struct command_rules *tool_command_rules(const struct tool *tool) {
    return tool && tool->command ? tool->command : &wrapper_command;
}

/* cargo gives a wrapper the compiler as its first argument. */
static const struct tool *find_tool_of_command(char *const *argv) {
    const struct tool *tool = tool_named(argv[0]);
    return !tool && argv[1] && tool_id_named(argv[1]) == TOOL_RUSTC ? &rustc_tool : tool;
}

/* Observed, these would get a pipe where they may need a file that seeks. The path may follow an
 * option's name or a comma. */
static bool names_a_stream(const char *argument) {
    static const char *const streams[] = {"/dev/stdin", "/dev/stdout",     "/dev/stderr",
                                          "/dev/fd/*",  "/proc/self/fd/*", NULL};
    const char *path = strchr(strrchr(argument, ',') ?: argument, '/');
    return strcmp(argument, "-") == 0 || strcmp(argument, "-o-") == 0 ||
           (path && !text_after(argument, "-D") && text_matches_any(path, streams));
}

static void find_uncacheable_argument(struct command *command) {
    for (char *const *at = command->arguments; *at; at++) {
        enum reason reason = command_argument_reason(command, at);
        bool is_known_stream = *at == command->input_stream || *at == command->output_stream;
        if (reason || (names_a_stream(*at) && !is_known_stream)) {
            command->reason = reason ?: REASON_STANDARD_STREAM;
            /* That directory differs from one target to the next, and explains nothing. */
            command->culprit = reason == REASON_INCREMENTAL ? NULL : *at;
            return;
        }
    }
}

void command_parse(char *const *argv, struct command *ret) {
    *ret = (struct command){
        .arguments = argv + 1,
        .rules = tool_command_rules(find_tool_of_command(argv)),
    };
    enum reason file_reason = response_files_expand(ret);
    ret->rules->parse(ret);
    if (ret->reason == REASON_UNSUPPORTED_TOOL) {
        ret->culprit = path_basename(argv[0]);
        ret->source = NULL;
        return;
    }
    if (file_reason)
        ret->reason = file_reason;
    find_uncacheable_argument(ret);
}

/* --- Entries. */

/* Only one tool is a host so far, so a filter need not say whose it is. */
bool tools_filter_admits(const char *filter, int dir_fd, const char *name) {
    return rustc_tool.run.host->filter_admits(filter, dir_fd, name);
}

enum reason tools_refuse_entry(const struct input_set *set, const struct result *result,
                               const struct span *streams) {
    FOR_EACH_TOOL(tool, set->tools) {
        enum reason reason =
            tool->entry.refuse ? tool->entry.refuse(set, result, streams) : REASON_NONE;
        if (reason)
            return reason;
    }
    return REASON_NONE;
}

bool tools_have_refused_flag(tool_set set, const struct finished_run *run) {
    bool (*has_refused)(const struct finished_run *) = ANY_TOOL(set, entry.has_refused_flag);
    return has_refused && __builtin_popcountll(set) == 1 && run->result->exit_status &&
           has_refused(run);
}

bool tools_leak_in_expansion(struct path_review *review, struct span text,
                             enum expansion_kind *needs) {
    bool (*leaks)(struct path_review *, struct span, enum expansion_kind *) =
        ANY_TOOL(review->set->tools, relocation.leaks_in_expansion);
    if (!leaks)
        return c_leaks_in_expansion(review, text, needs);
    return leaks(review, text, needs);
}

const char *tools_explain_failed_expansion(enum expansion_kind kind) {
    static const char *const failures[] = {
        [EXPANSION_OF_MACROS] = "the compiler could not show what its macros do with its path",
        [EXPANSION_TRIAL] = "a trial compile could not show what its source does with its path",
        [EXPANSION_TRIAL_WITHOUT_PATHS] =
            ("a #pragma GCC target or optimize could hide a use of __FILE__" REMAP_HINT),
    };
    return failures[kind];
}
