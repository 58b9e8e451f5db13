#include "services/cache/action/command.h"

#include <string.h>
#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/program.h"
#include "services/cache/action/response_file.h"

static const struct {
    const char *pattern;
    enum family family;
    enum reason reason;
} uncacheable_arguments[] = {
    {"-fmodules", FAMILY_C, REASON_IMPLICIT_MODULES},
    {"-ftime-report*", FAMILY_C, REASON_SELF_PROFILE},
    {"-ftime-trace*", FAMILY_C, REASON_SELF_PROFILE},
    {"-fmem-report*", FAMILY_C, REASON_SELF_PROFILE},
    {"-fproc-stat-report*", FAMILY_C, REASON_SELF_PROFILE},
    {"-Q", FAMILY_C, REASON_SELF_PROFILE},
    {"-time", FAMILY_C, REASON_SELF_PROFILE},
    {"-time=*", FAMILY_C, REASON_SELF_PROFILE},
    /* A linker's or an assembler's, which the observer meets whatever the driver was told. */
    {"--stats", FAMILY_C, REASON_SELF_PROFILE},
    {"--perf", FAMILY_C, REASON_SELF_PROFILE},
    {"--time-trace*", FAMILY_C, REASON_SELF_PROFILE},
    {"--statistics", FAMILY_C, REASON_SELF_PROFILE},
    {"--build-id=uuid", FAMILY_C, REASON_TIME},
    {"-build-id=uuid", FAMILY_C, REASON_TIME},
    /* After -C or -Z, joined or not. */
    {"incremental=*", FAMILY_RUST, REASON_INCREMENTAL},
    {"self-profile*", FAMILY_RUST, REASON_SELF_PROFILE},
    {"time-passes*", FAMILY_RUST, REASON_SELF_PROFILE},
    {"time-llvm-passes*", FAMILY_RUST, REASON_SELF_PROFILE},
    {"llvm-time-trace*", FAMILY_RUST, REASON_SELF_PROFILE},
};

/* Options whose value is the next argument, which could pass for a source. */
static const char *const c_options_with_value[] = {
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
    "-include-pch",
    "-e",
    NULL,
};

static const char *const rust_options_with_value[] = {
    "-o",
    "-L",
    "-l",
    "-C",
    "-Z",
    "-A",
    "-W",
    "-D",
    "-F",
    "--out-dir",
    "--extern",
    "--cfg",
    "--check-cfg",
    "--crate-name",
    "--crate-type",
    "--edition",
    "--emit",
    "--print",
    "--target",
    "--cap-lints",
    "--sysroot",
    "--codegen",
    "--remap-path-prefix",
    "--explain",
    NULL,
};

static const char *const source_extensions[] = {
    ".c",    ".i",   ".cc",   ".cp",   ".cxx", ".cpp", ".c++", ".C",   ".CPP",
    ".ii",   ".s",   ".S",    ".sx",   ".m",   ".mi",  ".mm",  ".M",   ".mii",
    ".h",    ".hh",  ".hp",   ".hxx",  ".hpp", ".h++", ".H",   ".HPP", ".tcc",
    ".cppm", ".ccm", ".cxxm", ".c++m", ".ixx", ".pcm", NULL,
};
static const char *const source_languages[] = {
    "c", "c-header", "c++*", "cpp-output", "assembler*", "objective-c*", NULL,
};

bool command_option_takes_value(enum family family, const char *option) {
    return text_matches_any(option,
                            family == FAMILY_RUST ? rust_options_with_value : c_options_with_value);
}

enum reason command_argument_reason(enum family family, const char *argument) {
    if (family == FAMILY_RUST)
        argument = text_after(argument, "-C")     ?: text_after(argument, "-Z")
                   ?: text_after(argument, "--codegen=") ?: argument;
    for (size_t i = 0; i < ARRAY_SIZE(uncacheable_arguments); i++)
        if (uncacheable_arguments[i].family == family &&
            text_matches(argument, uncacheable_arguments[i].pattern))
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

const char *command_option_value(char *const *at, const char *name) {
    const char *rest = text_after(*at, name);
    if (rest && *rest && name[1] == '-')
        return text_after(rest, "=");
    return rest && !*rest ? at[1] : rest;
}

static const char *extension_of(const char *path) {
    return strrchr(path, '.') ?: "";
}

bool command_is_source(const char *path) {
    return text_matches_any(extension_of(path), source_extensions);
}

/* A wrapper may have any name. If its arguments are a toolchain's, observation will tell. */
static void parse_c(struct command *command, bool is_known) {
    static const char *const compiling[] = {
        "-c", "-S", "-fsyntax-only", "--compile", "--analyze", "--precompile", NULL};
    static const char *const preprocessing[] = {"-E", "-M", "-MM", "--preprocess", NULL};
    static const char *const linked[] = {".o", ".a", ".so", NULL};
    const char *language = "none";
    bool compiles = false;
    bool lists_only = false;
    bool has_object = false;
    bool has_operand = false;
    for (char *const *at = command->arguments; *at; at++) {
        if (**at != '-') {
            bool is_source = strcmp(language, "none") == 0
                                 ? command_is_source(*at)
                                 : text_matches_any(language, source_languages);
            command->source = command->source ?: is_source ? *at : NULL;
            has_object |= text_matches_any(extension_of(*at), linked);
            has_operand = true;
            continue;
        }
        language = command_option_value(at, "-x") ?: language;
        command->output = command_option_value(at, "-o") ?: command->output;
        command->depfile = command_option_value(at, "-MF") ?: text_after(*at, "-Wp,-MD,")
                           ?: text_after(*at, "-Wp,-MMD,") ?: command->depfile;
        compiles |= text_matches_any(*at, compiling);
        lists_only |= strcmp(*at, "-M") == 0 || strcmp(*at, "-MM") == 0;
        command->preprocesses |= text_matches_any(*at, preprocessing);
        if (at[1] && (strcmp(*at, "-x") == 0 || command_option_takes_value(FAMILY_C, *at)))
            at++;
    }
    command->depfile = command->depfile ?: lists_only ? command->output : NULL;
    bool has_work = is_known ? has_operand || command->output
                             : (command->source && (compiles || command->preprocesses)) ||
                                   ((command->source || has_object) && command->output);
    if (!has_work)
        command->reason = is_known ? REASON_NO_SOURCE : REASON_UNSUPPORTED_TOOL;
}

static void parse_rust(struct command *command) {
    for (char *const *at = command->arguments; *at; at++) {
        if (**at != '-') {
            /* clippy-driver's first argument is rustc. */
            if (program_of(*at) != PROGRAM_RUSTC)
                command->source = *at;
            continue;
        }
        command->output = command_option_value(at, "-o") ?: command->output;
        command->output_directory =
            command_option_value(at, "--out-dir") ?: command->output_directory;
        if (at[1] && command_option_takes_value(FAMILY_RUST, *at))
            at++;
    }
    if (!command->source)
        command->reason = REASON_NO_SOURCE;
}

/* ar [-]LETTERS [POSITION] [COUNT] ARCHIVE MEMBER..., or ranlib ARCHIVE. */
static void parse_archiver(struct command *command, bool is_ranlib) {
    static const char *const with_value[] = {"--plugin", "--target", "--output", NULL};
    bool has_letters = is_ranlib;
    bool writes = is_ranlib;
    bool reads = false;
    const char *verbose = NULL;
    int to_skip = 0;
    for (char *const *at = command->arguments; *at && !command->output; at++) {
        if (text_after(*at, "--")) {
            at += at[1] && text_matches_any(*at, with_value);
        } else if (**at == '-' || !has_letters) {
            has_letters = true;
            writes |= strpbrk(*at, "rqdms") != NULL;
            reads |= strpbrk(*at, "tpxM") != NULL;
            verbose = strchr(*at, 'v') ? *at : verbose;
            to_skip += !!strpbrk(*at, "abi") + !!strchr(*at, 'N') + !!strchr(*at, 'l');
        } else if (to_skip-- == 0) {
            command->output = *at;
        }
    }
    if (!command->output || !writes || reads) {
        command->reason = REASON_NO_SOURCE;
    } else if (verbose && access(command->output, F_OK) == 0) {
        /* Only a second run shows what the tool does if its text cannot be written, and an edit
         * cannot be repeated. */
        command->reason = REASON_STANDARD_STREAM;
        command->culprit = verbose;
    }
}

static void find_uncacheable_argument(struct command *command) {
    for (char *const *at = command->arguments; *at; at++) {
        enum reason reason = command_argument_reason(command->family, *at);
        if (reason || names_a_stream(*at)) {
            command->reason = reason ?: REASON_STANDARD_STREAM;
            /* That directory differs from one target to the next, and explains nothing. */
            command->culprit = reason == REASON_INCREMENTAL ? NULL : *at;
            return;
        }
    }
}

void command_parse(char *const *argv, struct command *ret) {
    enum program program = program_of(argv[0]);
    bool is_archiver = program == PROGRAM_ARCHIVER || program == PROGRAM_RANLIB;
    bool is_rust = program == PROGRAM_RUSTC ||
                   (program == PROGRAM_FOREIGN && argv[1] && program_of(argv[1]) == PROGRAM_RUSTC);
    *ret = (struct command){
        .arguments = argv + 1,
        .family = is_rust       ? FAMILY_RUST
                  : is_archiver ? FAMILY_ARCHIVER
                                : FAMILY_C,
        .is_linker = program == PROGRAM_LINKER,
    };
    enum reason file_reason = response_files_expand(ret);
    if (is_rust)
        parse_rust(ret);
    else if (is_archiver)
        parse_archiver(ret, program == PROGRAM_RANLIB);
    else
        parse_c(ret, program == PROGRAM_DRIVER || program == PROGRAM_LINKER);
    if (ret->reason == REASON_UNSUPPORTED_TOOL) {
        ret->culprit = path_basename(argv[0]);
        ret->source = NULL;
        return;
    }
    ret->reason = file_reason ?: ret->reason;
    find_uncacheable_argument(ret);
}

size_t command_count_names(char *const *argv) {
    static const char *const other_modes[] = {"-cc1*", "--driver-mode=*", NULL};
    size_t count = 0;
    for (size_t i = 0; argv[i]; i++) {
        enum program program = i < 2 && argv[i][0] != '-' ? program_of(argv[i]) : PROGRAM_FOREIGN;
        if (program == PROGRAM_RUSTC || (program == PROGRAM_DRIVER && count == 0) ||
            (i > 0 && i == count && argv[i][0] == '+'))
            count = i + 1;
        if (text_matches_any(argv[i], other_modes))
            return 0;
    }
    return count;
}

void command_cleanup(struct command *command) {
    arena_cleanup(&command->arena);
}
