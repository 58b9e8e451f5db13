/* The GNU assembler, whether a driver starts it or the build does. */
#include <stdio.h>
#include <stdlib.h>

#include "libs/base/text.h"
#include "services/cache/tools/output_allowlist.h"
#include "services/cache/tools/tool.h"

static void parse(struct command *command) {
    char *const *source = command_next_operand(command, NULL);
    command->is_question = command_is_only(command, WORDS("--version", "--help"));
    if (source) {
        command->source = *source;
        command->output = command_value_of_any(command, WORDS("-o")) ?: "a.out";
        command->depfile = command_value_of_any(command, WORDS("--MD"));
    } else if (!command->is_question) {
        command->reason = REASON_STANDARD_STREAM;
    }
}

/* The letters after -a, which choose the parts of a listing; or NULL. */
static const char *find_listing_letters(const char *argument) {
    const char *letters = text_after(argument, "-a") ?: text_after(argument, "--a");
    return letters && strchr("=", letters[strspn(letters, "cdghilmns")]) ? letters : NULL;
}

/* A long option may be cut short, and may have one dash. */
static enum reason refuse_argument(const char *previous, const char *argument) {
    if (text_matches_any(argument, WORDS("--sta*", "-sta*")))
        return REASON_SELF_PROFILE;
    /* The listing's general part has the date. */
    const char *letters = find_listing_letters(argument);
    return letters && letters[strcspn(letters, "g=")] == 'g' ? REASON_TIME : REASON_NONE;
}

/* A driver gives it a pipe, or a temporary file. */
static bool serves_driver(const struct command *command) {
    if (!command->source)
        return !command->is_question;
    const char *name = text_after(command->source, getenv("TMPDIR") ?: P_tmpdir);
    return name && !strchr(name + strspn(name, "/"), '/') && *command->source == '/';
}

static void list_outputs(const struct command *command, struct buffer *out) {
    for (char *const *at = command->arguments; *at; at++)
        if (find_listing_letters(*at) && strchr(*at, '='))
            output_allowlist_add_file(strchr(*at, '=') + 1, "", out);
}

const struct tool as_tool = {
    .marks = WORDS("GNU assembler %s", BINUTILS_MARK),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = WORDS("-o", "-I", "--MD", "--defsym", "--debug-prefix-map"),
            .refuse_argument = refuse_argument,
            .serves_driver = serves_driver,
            .list_outputs = list_outputs,
        },
    .run.is_helper = true,
    .entry.catalogs = WORDS("bfd", "opcodes", "gas.mo"),
};
