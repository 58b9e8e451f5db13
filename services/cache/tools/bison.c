/* bison [OPTION...] GRAMMAR, which has m4 fill in its skeletons. */
#include "libs/base/text.h"
#include "services/cache/tools/output_allowlist.h"
#include "services/cache/tools/tool.h"

static void parse(struct command *command) {
    char *const *source = command_next_operand(command, NULL);
    command->source = source ? *source : NULL;
    command->output = command_value_of_any(command, WORDS("-o", "--output"));
    command->is_question = !source;
}

/* Without -o: y.tab.c for yacc, and else the grammar's stem or the prefix, with a c for each y of
 * the grammar's extension. */
static bool name_parser(const struct command *command, char *ret) {
    if (command->output)
        return path_format(ret, "%s", command->output) == 0;
    char stem[PATH_MAX] = "y";
    bool is_yacc = arguments_match_any(command->arguments, WORDS("-y", "--yacc"));
    const char *prefix = command_value_of_any(command, WORDS("-b", "--file-prefix"));
    const char *extension = path_extension(path_basename(command->source));
    if (!is_yacc)
        path_without_extension(path_basename(command->source), stem);
    if (path_format(ret, "%s.tab%s", prefix ?: stem, *extension && !is_yacc ? extension : ".y") < 0)
        return false;
    for (char *letter = strrchr(ret, '.'); (letter = strchr(letter, 'y'));)
        *letter = 'c';
    return true;
}

/* The header has an h for each c of the parser's extension. The report has no ".tab". */
static void add_companions(const char *parser, struct buffer *out) {
    char path[PATH_MAX];
    path_format(path, "%s", parser);
    char *extension = strrchr(path_basename(path), '.');
    if (!extension)
        return;
    for (char *letter = extension; (letter = strchr(letter, 'c'));)
        *letter = 'h';
    output_allowlist_add_file(path, "", out);
    *extension = '\0';
    if (text_ends_with(path, ".tab"))
        *strrchr(path, '.') = '\0';
    output_allowlist_add_file(path, ".output", out);
}

static void list_outputs(const struct command *command, struct buffer *out) {
    static const char *const options[] = {
        "-H", "--header=", "--defines=", "--report-file=", "--graph=", "--xml=", NULL};
    char parser[PATH_MAX];
    if (!command->source || !name_parser(command, parser))
        return;
    output_allowlist_add_file(parser, "", out);
    add_companions(parser, out);
    for (char *const *at = command->arguments; *at; at++)
        for (const char *const *option = options; *option; option++)
            output_allowlist_add_file(text_after(*at, *option), "", out);
}

const struct tool bison_tool = {
    .marks = WORDS("BISON_PKGDATADIR"),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = WORDS("-o", "-b", "-p", "-S", "-L", "-D", "-F", "-r", "-M",
                                        "--output", "--file-prefix", "--name-prefix", "--skeleton",
                                        "--language", "--define", "--report"),
            .list_outputs = list_outputs,
        },
    /* Its search for counterexamples has a time limit, and --trace can report times. */
    .run.heeds_clock = true,
};
