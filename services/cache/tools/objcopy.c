/* objcopy [OPTION...] INPUT [OUTPUT], of GNU binutils or LLVM. */
#include <string.h>

#include "services/cache/tools/in_place.h"
#include "services/cache/tools/output_allowlist.h"
#include "services/cache/tools/tool.h"

/* clang-format off */
static const char *const options_with_value[] = {
    "-I", "-O", "-B", "-F", "-j", "-R", "-N", "-K", "-G", "-L", "-W", "-b",
    "--input-target", "--output-target", "--binary-architecture", "--target", "--only-section",
    "--remove-section", "--keep-section", "--add-section", "--update-section", "--dump-section",
    "--rename-section", "--set-section-*", "--change-*", "--add-gnu-debuglink", "--add-symbol",
    "--redefine-sym*", "--prefix-*", "--strip-symbol*", "--keep-symbol*", "--keep-global-symbol*",
    "--localize-symbol*", "--globalize-symbol*", "--weaken-symbol*", "--gap-fill", "--pad-to",
    "--set-start", "--subsystem",
    NULL,
};
/* clang-format on */

static void parse(struct command *command) {
    command->is_question = command_is_only(command, WORDS("--version", "-V", "--help"));
    char *const *input = command_next_operand(command, NULL);
    if (!input) {
        command->reason = command->is_question ? REASON_NONE : REASON_NO_SOURCE;
        return;
    }
    command->output = *(command_next_operand(command, input) ?: input);
    /* A source's content is part of the key, and would be another after the run. */
    if (strcmp(*input, command->output) != 0)
        command->source = *input;
    /* Also if it has two files, of which the first may be the value of an option that is new. */
    in_place_check(command, command->output);
}

static void list_outputs(const struct command *command, struct buffer *out) {
    for (char *const *at = command->arguments; *at; at++) {
        const char *file = strchr(command_option_value(at, "--dump-section") ?: "", '=');
        output_allowlist_add_file(file ? file + 1 : NULL, "", out);
    }
}

/* Its flags can choose symbols and sections by patterns, and name them after files. */
static const char *find_path_flag(const struct command *command) {
    return command->is_question ? NULL : *command->arguments;
}

const struct tool objcopy_tool = {
    .marks = WORDS(BINUTILS_MARK, "llvm-objcopy, compatible with"),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = options_with_value,
            .list_outputs = list_outputs,
            .find_path_flag = find_path_flag,
        },
    .run.copies_modes = true,
    .run.edits = in_place_edits_any,
    .entry.catalogs = BINUTILS_CATALOGS,
};
