/* clang-tidy [OPTION...] SOURCE... [-- FLAG...]
 *
 * Its database, each .clang-tidy that it finds or misses on the way up, and USER are inputs like
 * any other. It has no rule for edits, so a run in which --fix changes a source is never stored: no
 * hit writes over what a person wrote. */
#include "libs/base/text.h"
#include "services/cache/tools/c/command.h"
#include "services/cache/tools/c/tooling.h"
#include "services/cache/tools/output_allowlist.h"

/* LLVM's options take one dash or two. */
static const char *find_fixes_file(char *const *at) {
    const char *rest = text_after(*at, "--export-fixes") ?: text_after(*at, "-export-fixes");
    return rest && !*rest ? at[1] : text_after(rest ?: "", "=");
}

static void parse(struct command *command) {
    tooling_find_source(command);
    command->is_question = !command_next_operand(command, NULL);
}

static enum reason refuse_argument(const char *previous, const char *argument) {
    if (*argument == '-' && strstr(argument, "-check-profile"))
        return REASON_SELF_PROFILE;
    return clang_refuse_argument(previous, argument);
}

static void list_outputs(const struct command *command, struct buffer *out) {
    for (char *const *at = command->arguments; *at; at++)
        output_allowlist_add_file(find_fixes_file(at), "", out);
}

const struct tool clang_tidy_tool = {
    .marks = WORDS("clang-tidy options", "5clang4tidy13clangTidyMain"),
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = c_options_with_value,
            .refuse_argument = refuse_argument,
            .plugin_flags = WORDS("-load*", "--load*", "-fplugin*"),
            .list_outputs = list_outputs,
        },
    TOOLING_RULES,
};
