/* clang-scan-deps [OPTION...] [-- COMPILER FLAG...], which CMake runs for each source of C++20.
 *
 * With several sources and threads, the order of what it prints is chance. */
#include "libs/base/text.h"
#include "services/cache/tools/c/command.h"
#include "services/cache/tools/c/tooling.h"

static void parse(struct command *command) {
    tooling_find_source(command);
    command->is_question = command_is_only(command, WORDS("--version", "--help"));
    command->depfile = command_value_of_any(command, WORDS("-MF"));
    /* An -o after the two dashes is the compile's, and is not written. */
    for (char *const *at = command->arguments; *at && strcmp(*at, "--") != 0; at++)
        if (strcmp(*at, "-o") == 0)
            command->output = at[1];
}

static enum reason refuse_argument(const char *previous, const char *argument) {
    if (text_matches_any(argument, WORDS("-print-timing*", "--print-timing*")))
        return REASON_SELF_PROFILE;
    return clang_refuse_argument(previous, argument);
}

const struct tool clang_scan_deps_tool = {
    .marks = WORDS("DependencyScanningService", "clang-scan-deps options"),
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = c_options_with_value,
            .refuse_argument = refuse_argument,
            .plugin_flags = WORDS("-load", "-fplugin*"),
        },
    TOOLING_RULES,
};
