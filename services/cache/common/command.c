#include "services/cache/common/command.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

static const struct {
    const char *pattern;
    enum reason reason;
} uncacheable_arguments[] = {
    {"@*", REASON_RESPONSE_FILE},
    {"-include-pch", REASON_PRECOMPILED},
    {"-emit-pch", REASON_PRECOMPILED},
    {"--precompile", REASON_PRECOMPILED},
    {"--output-pch*", REASON_PRECOMPILED},
    {"-fmodules", REASON_PRECOMPILED},
    {"-fmodules-ts", REASON_PRECOMPILED},
    {"-fmodule-*", REASON_PRECOMPILED},
    {"-fprebuilt-module-path*", REASON_PRECOMPILED},
    {"--coverage", REASON_COVERAGE},
    {"-coverage", REASON_COVERAGE},
    {"-ftest-coverage", REASON_COVERAGE},
    {"-fprofile-arcs", REASON_COVERAGE},
    {"-gsplit-dwarf*", REASON_SPLIT_DWARF},
    {"-ftime-report*", REASON_SELF_PROFILE},
    {"-ftime-trace*", REASON_SELF_PROFILE},
    {"-fmem-report*", REASON_SELF_PROFILE},
    {"-fproc-stat-report*", REASON_SELF_PROFILE},
    {"-Q", REASON_SELF_PROFILE},
    {"-time", REASON_SELF_PROFILE},
    {"-time=*", REASON_SELF_PROFILE},
};

/* Options whose value is the next argument, which could pass for a source. */
static const char *const options_with_value[] = {
    "-o",
    "-I",
    "-D",
    "-U",
    "-include",
    "-imacros",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-iprefix",
    "-iwithprefix",
    "-iwithprefixbefore",
    "-isysroot",
    "--sysroot",
    "-MF",
    "-MT",
    "-MQ",
    "-MJ",
    "-Xclang",
    "-Xassembler",
    "-Xlinker",
    "-mllvm",
    "-Xpreprocessor",
    "-target",
    "-arch",
    "--param",
    "-B",
    "-L",
    "-aux-info",
    "-dumpbase",
    "-dumpbase-ext",
    "-dumpdir",
    "-wrapper",
    "--config",
    "--include",
    "--output",
    "-Xanalyzer",
    "-imultilib",
    "-z",
    "-l",
    "-u",
    "-T",
    "--serialize-diagnostics",
    NULL,
};

static const char *const source_extensions[] = {
    ".c", ".i", ".cc", ".cp", ".cxx", ".cpp", ".c++", ".C",   ".CPP", ".ii",
    ".s", ".S", ".sx", ".m",  ".mi",  ".mm",  ".M",   ".mii", NULL,
};
static const char *const precompiled_extensions[] = {
    ".h",   ".hh",   ".hp",  ".hxx",  ".hpp",  ".h++", ".H",   ".HPP",
    ".tcc", ".cppm", ".ccm", ".cxxm", ".c++m", ".ixx", ".pcm", NULL,
};
static const char *const source_languages[] = {
    "c", "c++", "cpp-output", "c++-cpp-output", "assembler*", "objective-c", "objective-c++", NULL,
};

bool command_is_driver(const char *program) {
    static const char *const drivers[] = {"gcc", "g++", "cc", "c++", "clang", "clang++"};
    static const char *const flavours[] = {"", "posix", "win32", "real", "br_real", NULL};
    /* The driver's name is one of the words between dashes and dots; a version or a flavour may
     * follow. */
    for (const char *word = path_basename(program);; word++) {
        size_t length = strcspn(word, "-.");
        const char *rest = word + length;
        const char *flavour = rest + strspn(rest, "-.0123456789");
        bool is_last = text_matches_any(flavour, flavours);
        for (size_t i = 0; is_last && i < ARRAY_SIZE(drivers); i++)
            if (strlen(drivers[i]) == length && strncmp(drivers[i], word, length) == 0)
                return true;
        if (!*rest)
            return false;
        word = rest;
    }
}

enum reason command_argument_reason(const char *argument) {
    for (size_t i = 0; i < ARRAY_SIZE(uncacheable_arguments); i++)
        if (text_matches(argument, uncacheable_arguments[i].pattern))
            return uncacheable_arguments[i].reason;
    return REASON_NONE;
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

struct command {
    const char *language; /* of the latest -x */
    const char *source;
    unsigned source_count;
    bool compiles;
    bool preprocesses;
    bool precompiles;
    bool has_other_operand;
};

static void add_operand(struct command *command, const char *operand) {
    const char *extension = strrchr(operand, '.') ?: "";
    const char *language = strcmp(command->language, "none") == 0 ? NULL : command->language;
    if (language ? text_matches_any(language, source_languages)
                 : text_matches_any(extension, source_extensions)) {
        command->source = operand;
        command->source_count++;
    } else if (language ? strstr(language, "-header") || strstr(language, "-module")
                        : text_matches_any(extension, precompiled_extensions)) {
        command->precompiles = true;
    } else {
        command->has_other_operand = true;
    }
}

static struct command parse(char *const *argv) {
    static const char *const compiling[] = {"-c",        "-S",        "-fsyntax-only",
                                            "--compile", "--analyze", NULL};
    static const char *const preprocessing[] = {"-E", "-M", "-MM", "--preprocess", NULL};
    struct command command = {.language = "none"};
    for (argv++; *argv; argv++) {
        const char *language = text_after(*argv, "-x");
        if (**argv != '-')
            add_operand(&command, *argv);
        else if (language)
            command.language = *language || !argv[1] ? language : *++argv;
        else if (text_matches_any(*argv, compiling))
            command.compiles = true;
        else if (text_matches_any(*argv, preprocessing))
            command.preprocesses = true;
        else if (argv[1] && text_matches_any(*argv, options_with_value))
            argv++;
    }
    return command;
}

static enum reason arguments_reason(char *const *argv) {
    for (argv++; *argv; argv++) {
        enum reason reason = command_argument_reason(*argv);
        if (reason || names_a_stream(*argv))
            return reason ?: REASON_STANDARD_STREAM;
    }
    return REASON_NONE;
}

static enum reason mode_reason(const struct command *command) {
    if (command->preprocesses)
        return REASON_PREPROCESS;
    if (command->precompiles)
        return REASON_PRECOMPILED;
    if (!command->compiles && (command->source_count || command->has_other_operand))
        return REASON_LINK;
    if (command->source_count != 1)
        return command->source_count ? REASON_SEVERAL_SOURCES : REASON_NO_SOURCE;
    return REASON_NONE;
}

enum reason command_classify(char *const *argv, const char **ret_source) {
    struct command command = parse(argv);
    enum reason reason = arguments_reason(argv) ?: mode_reason(&command);
    /* A wrapper may have any name. If it takes a compiler's arguments, observation will tell. */
    if (reason)
        return command_is_driver(argv[0]) ? reason : REASON_UNSUPPORTED_TOOL;
    *ret_source = command.source;
    return REASON_NONE;
}
