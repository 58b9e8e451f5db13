#include "services/cache/tools/c/command.h"

#include <string.h>

#include "libs/base/text.h"
#include "services/cache/tools/c/blind_flags.h"
#include "services/cache/tools/c/outputs.h"
#include "services/cache/tools/c/sources.h"
#include "services/cache/tools/tool.h"

/* clang-format off */
const char *const c_options_with_value[] = {
    "-o", "-I", "-D", "-U", "-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-iprefix",
    "-iwithprefix", "-iwithprefixbefore", "-isysroot", "--sysroot", "-MF", "-MT", "-MQ", "-MJ",
    "-Xclang", "-Xassembler", "-Xlinker", "-mllvm", "-Xpreprocessor", "-target", "-arch", "--param",
    "-B", "-L", "-aux-info", "-dumpbase", "-dumpbase-ext", "-dumpdir", "-wrapper", "--config",
    "--include", "--output", "-Xanalyzer", "-imultilib", "-z", "-l", "-u", "-T",
    "--serialize-diagnostics", "-include-pch", "-e", "-J",
    NULL,
};

static const char *const self_profile_flags[] = {
    "-ftime-report*", "-ftime-trace*", "-fmem-report*", "-fproc-stat-report*", "-Q", "-time",
    "-time=*",
    /* A linker's or an assembler's, which the observer meets whatever the driver was told. */
    "--stats", "--perf", "--time-trace*", "--statistics",
    /* With this, collect2 prints all of its searches. */
    "-debug",
    NULL,
};
/* clang-format on */

static const char *const source_languages[] = {
    "c", "c-header", "c++*", "cpp-output", "assembler*", "objective-c*", NULL,
};

enum reason c_refuse_argument(const char *previous, const char *argument) {
    if (strcmp(argument, "uuid") == 0 && text_ends_with(previous, "-build-id"))
        return REASON_TIME;
    if (*argument != '-')
        return REASON_NONE;
    if (text_matches_any(argument, WORDS("--build-id=uuid", "-build-id=uuid")))
        return REASON_TIME;
    return text_matches_any(argument, self_profile_flags) ? REASON_SELF_PROFILE : REASON_NONE;
}

/* To gcc the same flag means the modules of C++, which are files like any other. */
enum reason clang_refuse_argument(const char *previous, const char *argument) {
    if (strcmp(argument, "-fmodules") == 0)
        return REASON_IMPLICIT_MODULES;
    return c_refuse_argument(previous, argument);
}

static const char *depfile_named_at(char *const *at) {
    const char *path = command_option_value(at, "-MF");
    if (path)
        return path;
    return text_after(*at, "-Wp,-MD,") ?: text_after(*at, "-Wp,-MMD,");
}

/* An object file may need a stream that seeks, which an observed tool does not get. Text never
 * does. */
static void find_output_stream(struct command *command) {
    if (!command->output || strcmp(command->output, "-") != 0 ||
        !(command->preprocesses || arguments_match_any(command->arguments, WORDS("-S"))))
        return;
    for (char *const *at = command->arguments; *at; at++)
        if (*at == command->output || text_after(*at, "-o") == command->output)
            command->output_stream = *at;
    command->output = NULL;
}

static void parse(struct command *command, bool is_known) {
    static const char *const compiling[] = {
        "-c", "-S", "-fsyntax-only", "--compile", "--analyze", "--precompile", NULL};
    static const char *const preprocessing[] = {"-E", "-M", "-MM", "--preprocess", NULL};
    static const char *const linked[] = {".o", ".a", ".so", NULL};
    const char *language = "none";
    bool compiles = false;
    bool lists_only = false;
    bool has_object = false;
    for (char *const *at = command->arguments; *at; at++) {
        if (**at != '-') {
            bool is_source = strcmp(language, "none") == 0
                                 ? c_is_source(*at)
                                 : text_matches_any(language, source_languages);
            if (is_source && !command->source)
                command->source = *at;
            has_object |= text_matches_any(path_extension(*at), linked);
            command->operand = command->operand ?: *at;
            continue;
        }
        if (is_known && strcmp(*at, "-") == 0 && !command->input_stream)
            command->input_stream = *at;
        language = command_option_value(at, "-x") ?: language;
        command->output = command_option_value(at, "-o") ?: command->output;
        command->depfile = depfile_named_at(at) ?: command->depfile;
        compiles |= text_matches_any(*at, compiling);
        lists_only |= strcmp(*at, "-M") == 0 || strcmp(*at, "-MM") == 0;
        command->preprocesses |= text_matches_any(*at, preprocessing);
        if (at[1] && (strcmp(*at, "-x") == 0 || command_option_takes_value(command, *at)))
            at++;
    }
    if (is_known)
        find_output_stream(command);
    if (lists_only && !command->depfile)
        command->depfile = command->output;
    command->is_question = !command->operand && !command->output && !command->input_stream;
    bool has_work = (command->source && (compiles || command->preprocesses)) ||
                    ((command->source || has_object) && command->output);
    if (!is_known && !has_work)
        command->reason = REASON_UNSUPPORTED_TOOL;
}

static void parse_for_tool(struct command *command) {
    parse(command, true);
}

static void parse_for_wrapper(struct command *command) {
    parse(command, false);
}

/* Of two maps for one path gcc takes the later and clang the earlier, so there must be no two. */
static const char *const *remap_options(const struct command *command, const char *root) {
    /* gcc before 13 tells the assembler of the first of these only. */
    static const char *const all[] = {"-fdebug-prefix-map", "-ffile-prefix-map", NULL};
    static const char *const debug[] = {"-fdebug-prefix-map", NULL};
    static const char *const macro[] = {"-fmacro-prefix-map", NULL};
    static const char *const none[] = {NULL};
    if (arguments_map_root(command->arguments, "-ffile-prefix-map", root))
        return none;
    /* For plain assembly clang would warn of any map but that for debug information. */
    bool needs_macro_map = !text_ends_with(command->source, ".s") &&
                           !arguments_map_root(command->arguments, "-fmacro-prefix-map", root);
    if (arguments_map_root(command->arguments, "-fdebug-prefix-map", root))
        return needs_macro_map ? macro : none;
    return needs_macro_map ? all : debug;
}

/* Two tokens that cannot be pasted are an error wherever the macro is expanded, and no pragma turns
 * that off. */
#define FORBID(name) "-D" name "=/##+"

/* Poison spares the macros that are defined before it, and -D comes before any file. */
static bool names_no_builtin(const struct command *command) {
    for (char *const *at = command->arguments; *at; at++)
        if (strstr(*at, "__builtin_"))
            return false;
    return true;
}

/* With -Werror and no -w, clang would fail over flags that only later stages use. */
static const struct expansion_rules expansion = {
    .output_flags =
        WORDS("-c", "-S", "-E", "-P", "-C", "-o*", "-M*", "-Wp,-M*", "-fsyntax-only", "-dM", "-dD",
              "-fpch-preprocess", "-gsplit-dwarf*", "-fstack-usage", "-fdeps-*"),
    .added_flags[EXPANSION_OF_MACROS] = WORDS("-w", "-E"),
    .added_flags[EXPANSION_TRIAL] = WORDS("-w", "-c", "-o", "/dev/null"),
    .added_flags[EXPANSION_TRIAL_WITHOUT_PATHS] =
        WORDS("-w", "-c", "-o", "/dev/null", FORBID("__FILE__"), FORBID("__BASE_FILE__")),
    /* A builtin is no macro, and a source could tell if it became one. */
    .preludes[EXPANSION_TRIAL_WITHOUT_PATHS] =
        "#pragma GCC poison __builtin_FILE __builtin_source_location\n",
    /* Such files are read before those of -include. */
    .prelude_flag = "-imacros",
    .prelude_comes_first = names_no_builtin,
};

/* These put the output's name into a hash, or into a string that assembly may cut in two. */
static bool is_blind_to_output_name(const struct command *command) {
    return !arguments_match_any(command->arguments,
                                WORDS("-gsplit-dwarf*", "-gcodeview*", "-grecord-*", "-frecord-*",
                                      "-fverbose-asm", "-flto*", "-fmodule*", "-fdeps*"));
}

#define C_SYNTAX                                                                                   \
    .options_with_value = c_options_with_value,                                                    \
    .plugin_flags = WORDS("-load", "-fplugin*", "-fpass-plugin*"), .list_outputs = c_list_outputs, \
    .describe = c_describe, .remap_options = remap_options, .expansion = &expansion

const struct command_rules c_driver_command = {
    .parse = parse_for_tool,
    .is_blind_to_output_name = is_blind_to_output_name,
    .find_path_flag = blind_flags_find_for_driver,
    .refuse_argument = c_refuse_argument,
    C_SYNTAX,
};

const struct command_rules clang_driver_command = {
    .parse = parse_for_tool,
    .is_blind_to_output_name = is_blind_to_output_name,
    .find_path_flag = blind_flags_find_for_driver,
    .refuse_argument = clang_refuse_argument,
    C_SYNTAX,
};

const struct command_rules linker_command = {
    .parse = parse_for_tool,
    .is_blind_to_output_name = is_blind_to_output_name,
    .find_path_flag = blind_flags_find_for_linker,
    .refuse_argument = c_refuse_argument,
    C_SYNTAX,
};

const struct command_rules wrapper_command = {
    .parse = parse_for_wrapper,
    .find_path_flag = blind_flags_find_for_driver,
    .refuse_argument = c_refuse_argument,
    C_SYNTAX,
};
