/* objcopy [OPTION...] INPUT OUTPUT, of GNU binutils or LLVM. */
#include "services/cache/tools/tool.h"

/* Options may stand anywhere, so only the usual form is taken: the two files come last. */
static void parse(struct command *command) {
    char *const *end = command->arguments;
    while (*end)
        end++;
    command->is_question = end - command->arguments == 1 &&
                           arguments_match_any(command->arguments, WORDS("--version", "-V"));
    if (command->is_question)
        return;
    if (end - command->arguments < 2 || *end[-2] == '-' || *end[-1] == '-') {
        command->reason = REASON_NO_SOURCE;
        return;
    }
    command->source = end[-2];
    command->output = end[-1];
}

/* Its flags can choose symbols and sections by patterns, and name them after files. */
static const char *find_path_flag(const struct command *command) {
    return command->is_question ? NULL : *command->arguments;
}

const struct tool objcopy_tool = {
    .marks = WORDS(BINUTILS_MARK, "llvm-objcopy, compatible with"),
    .command = &(const struct command_rules){.parse = parse, .find_path_flag = find_path_flag},
    .entry.catalogs = BINUTILS_CATALOGS,
};
