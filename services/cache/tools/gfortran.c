/* gcc's driver and compiler for Fortran.
 *
 * The compiler writes a module to NAME.mod0, and then reads the old NAME.mod. If that has the same
 * checksum it stays, with its mtime, so that make rebuilds nothing that uses it. Otherwise the new
 * one takes its place. So the old file is an input, and the module is an output only of a run that
 * found none, or another. */
#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/c/command.h"
#include "services/cache/tools/c/marks.h"
#include "services/cache/tools/c/outputs.h"
#include "services/cache/tools/gcc.h"
#include "services/cache/tools/output_allowlist.h"

enum {
    MAX_SOURCE_BYTES = 64 << 20,
};

static bool is_source(const char *path) {
    static const char *const extensions[] = {".f",   ".for", ".ftn", ".fpp", ".f90", ".f95",
                                             ".f03", ".f08", ".F",   ".FOR", ".FTN", ".FPP",
                                             ".F90", ".F95", ".F03", ".F08", NULL};
    return text_matches_any(path_extension(path), extensions);
}

static void parse(struct command *command) {
    c_driver_command.parse(command);
    for (char *const *at = NULL; !command->source && (at = command_next_operand(command, at));)
        if (is_source(*at))
            command->source = *at;
}

/* --- The outputs that a command names. A module is named by the source. */

static void add_module(const char *directory, const char *ancestor, const char *name,
                       struct buffer *out) {
    char stem[PATH_MAX];
    if (path_format(stem, "%s/%s%s%s", directory, ancestor ?: "", ancestor ? "@" : "", name) < 0)
        return;
    output_allowlist_add_file(stem, ".smod", out);
    if (!ancestor)
        output_allowlist_add_file(stem, ".mod", out);
}

/* `module NAME`, or `submodule (ANCESTOR[:PARENT]) NAME`, in lower case and without a comment. */
static void add_if_module(char *statement, const char *directory, struct buffer *out) {
    char *words[5];
    size_t count = 0;
    if (strchr(statement, '/'))
        return;
    for (char *word; count < ARRAY_SIZE(words) && (word = strsep(&statement, " \t\r():"));)
        if (*word)
            words[count++] = word;
    if (count == 2 && strcmp(words[0], "module") == 0)
        add_module(directory, NULL, words[1], out);
    else if ((count == 3 || count == 4) && strcmp(words[0], "submodule") == 0)
        add_module(directory, words[1], words[count - 1], out);
}

static void add_modules(const char *source, const char *directory, struct buffer *out) {
    /* Reading a pipe would take its text from the compiler. */
    struct stat status;
    AUTO(buffer) struct buffer text = {0};
    if (stat(source, &status) < 0 || !S_ISREG(status.st_mode) ||
        file_read(AT_FDCWD, source, MAX_SOURCE_BYTES, &text) < 0)
        return;
    for (size_t i = 0; i < text.size; i++)
        text.data[i] = (uint8_t)tolower(text.data[i]);
    buffer_append(&text, "", 1);
    for (char *rest = text.failed ? NULL : (char *)text.data, *line; (line = strsep(&rest, "\n"));)
        add_if_module(strsep(&line, "!;"), directory, out);
}

static void list_outputs(const struct command *command, struct buffer *out) {
    c_list_outputs(command, out);
    const char *directory = command_value_of_any(command, WORDS("-J")) ?: ".";
    for (char *const *at = NULL; (at = command_next_operand(command, at));) {
        char stem[PATH_MAX];
        if (!is_source(*at))
            continue;
        add_modules(*at, directory, out);
        if (!command->output && path_without_extension(path_basename(*at), stem))
            output_allowlist_add_stem(stem, out);
    }
}

const struct tool gfortran_tool = {
    .marks = WORDS(GCC_DRIVER_MARK),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = c_options_with_value,
            .refuse_argument = c_refuse_argument,
            .plugin_flags = WORDS("-fplugin*"),
            .list_outputs = list_outputs,
            .describe = c_describe,
        },
    .run.agent = AGENT_COMPILER,
    .entry.catalogs = GCC_CATALOGS,
};

/* --- The compiler. */

static bool is_module(const char *path) {
    return text_ends_with(path, ".mod") || text_ends_with(path, ".smod");
}

const struct tool f951_tool = {
    .marks = WORDS(GCC_COMPILER_MARKS),
    .brings = TOOL_BIT(TOOL_C_FRONT_END),
    .run.agent = AGENT_COMPILER,
    .run.counts_by_name = true,
    .run.has_preprocessor = true,
    .run.has_large_heap = true,
    .run.edits = is_module,
    .run.start = gcc_start_compiler,
    .entry.catalogs = GCC_CATALOGS,
    .entry.translates_outputs = true,
    /* A module is compressed, and messages for run time hold the source's path. */
    .relocation.leaks_through_command = path_leak_in_any_run,
};
