/* flex [OPTION...] FILE..., which sends its output through m4 and through copies of itself. */
#include "libs/base/text.h"
#include "services/cache/tools/output_allowlist.h"
#include "services/cache/tools/tool.h"

static void parse(struct command *command) {
    char *const *source = command_next_operand(command, NULL);
    command->is_question = command_is_only(command, WORDS("--version", "-V", "--help", "-h"));
    command->source = source ? *source : NULL;
    command->output = command_value_of_any(command, WORDS("-o", "--outfile"));
    if (!source && !command->is_question)
        command->reason = REASON_STANDARD_STREAM;
}

static void list_outputs(const struct command *command, struct buffer *out) {
    for (char *const *at = command->arguments; *at; at++)
        if (text_matches_any(*at, WORDS("--header*", "--tables-file*")) && strchr(*at, '='))
            output_allowlist_add_file(strchr(*at, '=') + 1, "", out);
    const char *prefix = command_value_of_any(command, WORDS("-P", "--prefix"));
    char name[PATH_MAX];
    if (command->output || path_format(name, "lex.%s", prefix ?: "yy") < 0)
        return;
    output_allowlist_add_file(name, ".c", out);
    output_allowlist_add_file(name, ".cc", out);
}

const struct tool flex_tool = {
    .marks = WORDS("usage statistics:"),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = WORDS("-o", "-P", "-S", "--outfile", "--prefix", "--skel"),
            .list_outputs = list_outputs,
        },
    .run.heeds_clock = true,
};
