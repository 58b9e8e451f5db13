/* strip [OPTION...] FILE..., of GNU binutils. LLVM's is a link to its objcopy. */
#include "libs/base/text.h"
#include "services/cache/tools/in_place.h"
#include "services/cache/tools/output_allowlist.h"
#include "services/cache/tools/tool.h"

static void parse(struct command *command) {
    command->is_question = command_is_only(command, WORDS("--version", "-V", "--help"));
    char *const *first = command_next_operand(command, NULL);
    if (!first) {
        command->reason = command->is_question ? REASON_NONE : REASON_NO_SOURCE;
        return;
    }
    command->output = command_value_of_any(command, WORDS("-o")) ?: *first;
    /* A source's content is part of the key, and would be another after the run. */
    if (strcmp(*first, command->output) != 0) {
        command->source = *first;
        return;
    }
    for (char *const *at = first; at; at = command_next_operand(command, at))
        in_place_check(command, *at);
}

static void list_outputs(const struct command *command, struct buffer *out) {
    for (char *const *at = NULL; !command->source && (at = command_next_operand(command, at));)
        output_allowlist_add_file(*at, "", out);
}

const struct tool strip_tool = {
    .marks = WORDS(BINUTILS_MARK, "llvm-objcopy, compatible with"),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = WORDS("-o", "-I", "-O", "-F", "-R", "-K", "-N", "--input-target",
                                        "--output-target", "--target", "--remove-section",
                                        "--keep-section", "--keep-symbol", "--strip-symbol"),
            .list_outputs = list_outputs,
        },
    .run.copies_modes = true,
    .run.edits = in_place_edits_any,
    .entry.catalogs = BINUTILS_CATALOGS,
    .relocation.leaks_through_command = path_leak_in_any_run,
};
