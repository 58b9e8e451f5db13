/* nvcc, and the programs of the CUDA toolkit that it starts beside the host's compiler.
 *
 * The whole run is one action. Its parts could not be cached each by itself, since they pass on
 * files whose names hold nvcc's process id. Such a name also ends up in the object, as chance. */
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/description.h"
#include "services/cache/tools/markers.h"
#include "services/cache/tools/output_allowlist.h"
#include "services/cache/tools/tool.h"

#define SCRATCH_PREFIX "tmpxft_"

/* clang-format off */
static const char *const options_with_value[] = {
    "-o", "--output-file", "-MF", "--dependency-output", "-MT", "--dependency-target-name",
    "-odir", "--output-directory", "-I", "-D", "-U", "-L", "-l", "-include", "-isystem", "-ccbin",
    "--compiler-bindir", "-x", "--x", "-std", "--std", "-arch", "--gpu-architecture", "-code",
    "--gpu-code", "-gencode", "--generate-code", "-rdc", "-t", "--threads", "-optf",
    "--options-file", "-Xcompiler", "--compiler-options", "-Xlinker", "--linker-options", "-Xptxas",
    "--ptxas-options", "-Xnvlink", "-Xcudafe", "-Xcicc", "-Xfatbin", "-cudart", "--cudart",
    "-Werror", "-maxrregcount", "--maxrregcount", "--default-stream", "--diag-suppress",
    NULL,
};
/* clang-format on */

/* A value follows a space or an equals sign: -odir is not -o. */
static const char *find_value(const struct command *command, const char *const *options) {
    const char *found = NULL;
    for (char *const *at = command->arguments; *at; at++) {
        for (const char *const *option = options; *option; option++) {
            const char *rest = text_after(*at, *option);
            found = (rest && !*rest ? at[1] : text_after(rest ?: "", "=")) ?: found;
        }
    }
    return found;
}

static bool is_source(const char *path) {
    return text_matches_any(path_extension(path),
                            WORDS(".cu", ".c", ".cc", ".cpp", ".cxx", ".ptx"));
}

static void parse(struct command *command) {
    for (char *const *at = NULL; !command->source && (at = command_next_operand(command, at));) {
        command->operand = command->operand ?: *at;
        command->source = is_source(*at) ? *at : NULL;
    }
    command->output = find_value(command, WORDS("-o", "--output-file"));
    command->depfile = find_value(command, WORDS("-MF", "--dependency-output"));
    command->is_question = !command->operand && !command->output;
}

static enum reason refuse_argument(const char *previous, const char *argument) {
    if (text_matches_any(argument, WORDS("-run", "--run", "-clean", "--clean-targets")))
        return REASON_SIDE_EFFECT;
    return text_matches_any(argument, WORDS("-time*", "--time*")) ? REASON_SELF_PROFILE
                                                                  : REASON_NONE;
}

static void list_outputs(const struct command *command, struct buffer *out) {
    const char *directory = find_value(command, WORDS("-odir", "--output-directory")) ?: ".";
    for (char *const *at = NULL; !command->output && (at = command_next_operand(command, at));) {
        char name[PATH_MAX];
        char stem[PATH_MAX];
        if (!is_source(*at) || !path_without_extension(path_basename(*at), name) ||
            path_format(stem, "%s/%s", directory, name) < 0)
            continue;
        output_allowlist_add_stem(stem, out);
        for (const char *const *suffix = WORDS(".cubin", ".fatbin"); *suffix; suffix++)
            output_allowlist_add_file(stem, *suffix, out);
        if (!text_ends_with(*at, ".ptx"))
            output_allowlist_add_file(stem, ".ptx", out);
    }
}

static void describe(struct description *description, struct command_start *ret) {
    ret->action = description->command->source ? ACTION_COMPILE : ACTION_LINK;
}

#define TIME_TABLE_HEAD "source file name , phase name"

static bool is_time_table(const char *path) {
    char head[sizeof(TIME_TABLE_HEAD)] = "";
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    return fd_read_full(fd, head, strlen(TIME_TABLE_HEAD)) > 0 &&
           strcmp(head, TIME_TABLE_HEAD) == 0;
}

/* That of --time. With several threads it reads the clock even without that flag. */
static enum reason refuse_time_table(const struct input_set *set, const struct result *result,
                                     const struct span *streams) {
    for (size_t i = 0; i < result->output_count; i++)
        if (is_time_table(result->outputs[i].path))
            return REASON_SELF_PROFILE;
    return streams_have_any(streams, WORDS(TIME_TABLE_HEAD)) ? REASON_SELF_PROFILE : REASON_NONE;
}

const struct tool nvcc_tool = {
    .marks = WORDS("Cuda compiler driver"),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = options_with_value,
            .refuse_argument = refuse_argument,
            .list_outputs = list_outputs,
            .describe = describe,
        },
    .run.scratch_prefix = SCRATCH_PREFIX,
    .run.starts_shell = true,
    /* Debug information names the temporary files, in device code where no search finds it. */
    .run.used_variables = WORDS("CICC_PATH", "TMPDIR"),
    .entry.refuse = refuse_time_table,
    .relocation.leaks_through_command = path_leak_in_any_run,
};

/* --- The programs that it starts. Their own arguments show its flags, wherever those came from. */

static void parse_for_helper(struct command *command) {
    command->reason = REASON_UNSUPPORTED_TOOL;
}

static enum reason refuse_for_helper(const char *previous, const char *argument) {
    char option[PATH_MAX];
    if (*argument != '-' || path_format(option, "%.*s", (int)strcspn(argument, "="), argument) < 0)
        return REASON_NONE;
    /* A file of options could hold such a flag. */
    bool may_measure = strstr(option, "-tim") || strstr(option, "-stats") ||
                       text_matches_any(option, WORDS("-#", "-optf", "--options-file"));
    return may_measure ? REASON_SELF_PROFILE : REASON_NONE;
}

/* Newer versions of ptxas add that line to the report of -v. */
static enum reason refuse_timing(const struct input_set *set, const struct result *result,
                                 const struct span *streams) {
    return streams_have_any(streams, WORDS("Compile time = ", LLVM_TIMING_WORDS))
               ? REASON_SELF_PROFILE
               : REASON_NONE;
}

const struct tool nvcc_helper_tool = {
    .marks = WORDS("Edison Design Group", "Ptx optimizing assembler", "embedded-fatbin",
                   "Could not find fatbinary in"),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse_for_helper,
            .refuse_argument = refuse_for_helper,
        },
    .run.is_helper = true,
    .run.scratch_prefix = SCRATCH_PREFIX,
    /* For __DATE__, which they do not expand: the host's compiler has preprocessed their input. */
    .run.loads_zone_in_vain = true,
    /* With -G or -lineinfo, the line table has the mtime of each source. */
    .run.records_mtimes = true,
    .entry.refuse = refuse_timing,
    .relocation.leaks_through_command = path_leak_in_any_run,
};
