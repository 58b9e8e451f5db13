#include "services/cache/tools/c/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/c/sources.h"
#include "services/cache/tools/output_allowlist.h"

/* Beside -o and the depfile. A value follows the option, an equals sign or a comma. */
static const char *const output_options[] = {
    "--output",
    "-MJ",
    "--serialize-diagnostics",
    "-Map",
    "--Map",
    "--dependency-file",
    "-fmodule-output",
    "-fdeps-file",
    "-aux-info",
    "--out-implib",
};

/* `word` may be a part of an argument such as -Wl,-Map,FILE; `previous` is the word before it. */
static void add_if_output(const char *previous, const char *word, struct buffer *out) {
    for (size_t i = 0; i < ARRAY_SIZE(output_options); i++) {
        const char *rest = text_after(word, output_options[i]);
        if (rest && *rest == '=')
            output_allowlist_add_file(rest + 1, "", out);
        else if (strcmp(previous, output_options[i]) == 0)
            output_allowlist_add_file(word, "", out);
    }
}

static void add_named_by_options(char *const *arguments, struct buffer *out) {
    char previous[PATH_MAX] = "";
    for (; *arguments; arguments++) {
        char copy[PATH_MAX];
        if (strcmp(*arguments, "-Xlinker") == 0 || path_format(copy, "%s", *arguments) < 0)
            continue;
        const char *separators = text_after(copy, "-Wl,") ? "," : "";
        for (char *rest = copy + (*separators ? strlen("-Wl,") : 0), *word;
             (word = strsep(&rest, separators));) {
            add_if_output(previous, word, out);
            path_format(previous, "%s", word);
        }
    }
}

/* Each line of gcc's mapper file names a module, and then its compiled file. */
static void add_mapped_modules(const struct command *command, struct buffer *out) {
    enum {
        MAX_MAPPER_BYTES = 1 << 20
    };
    const char *mapper = NULL;
    for (char *const *at = command->arguments; *at; at++)
        mapper = text_after(*at, "-fmodule-mapper=") ?: mapper;
    /* Reading a pipe would take its text from the compiler. */
    struct stat status;
    AUTO(buffer) struct buffer text = {0};
    if (!mapper || stat(mapper, &status) < 0 || !S_ISREG(status.st_mode) ||
        file_read(AT_FDCWD, mapper, MAX_MAPPER_BYTES, &text) < 0)
        return;
    buffer_append(&text, "", 1);
    for (char *rest = text.failed ? NULL : (char *)text.data, *line; (line = strsep(&rest, "\n"));)
        if (strsep(&line, " ") && line && text_ends_with(line, ".gcm"))
            output_allowlist_add_file(line, "", out);
}

/* With no -o, each source's outputs get its stem, in the working directory. */
static void add_default_outputs(const struct command *command, struct buffer *out) {
    char *const *arguments = command->arguments;
    bool is_assembly = false;
    for (char *const *at = arguments; *at; at++)
        is_assembly |= strcmp(*at, "-S") == 0;
    output_allowlist_add_with_siblings("a.out", out);
    for (char *const *at = arguments; *at; at++) {
        char stem[PATH_MAX];
        if (command_option_takes_value(command, *at) && at[1]) {
            at++;
        } else if (**at != '-' && c_is_source(*at) &&
                   path_without_extension(path_basename(*at), stem)) {
            output_allowlist_add_stem(stem, out);
            output_allowlist_add_file(*at, ".gch", out);
            if (is_assembly)
                output_allowlist_add_file(stem, ".s", out);
        }
    }
}

void c_list_outputs(const struct command *command, struct buffer *out) {
    add_named_by_options(command->arguments, out);
    add_mapped_modules(command, out);
    if (!command->output)
        add_default_outputs(command, out);
}

/* NULL for a command that links. */
static const char *default_suffix(const struct command *command) {
    if (arguments_match_any(command->arguments, (const char *const[]){"-S", NULL}))
        return ".s";
    if (arguments_match_any(command->arguments, (const char *const[]){"-c", NULL}))
        return ".o";
    return NULL;
}

static void find_default_output(struct description *description) {
    const struct command *command = description->command;
    const char *source = path_basename(command->source ?: "");
    int stem = (int)((strrchr(source, '.') ?: strchr(source, '\0')) - source);
    const char *suffix = default_suffix(command);
    char name[PATH_MAX] = "a.out";
    if (command->preprocesses || command->output_stream ||
        arguments_match_any(command->arguments, (const char *const[]){"-fsyntax-only", NULL}) ||
        (suffix && (stem == 0 || path_format(name, "%.*s%s", stem, source, suffix) < 0)) ||
        file_locate(name, description->output) < 0)
        description->output[0] = '\0';
}

void c_describe(struct description *description, struct command_start *ret) {
    const struct command *command = description->command;
    bool compiles =
        command->source || command->input_stream || command->reason == REASON_STANDARD_STREAM;
    ret->action = compiles ? ACTION_COMPILE : ACTION_LINK;
    if (!command->output)
        find_default_output(description);
}
