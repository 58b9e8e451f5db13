#include "services/cache/action/output_allowlist.h"

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

/* Beside -o and the depfile. A value follows the option, an equals sign or a comma. */
static const char *const output_options[] = {
    "--output",
    "-MJ",
    "--serialize-diagnostics",
    "-Map",
    "--Map",
    "--dependency-file",
    "-fmodule-output",
    "-aux-info",
    "--out-implib",
};

/* What toolchains make, and people do not write: main.c and main.sh have main.o's stem too. */
static const char *const sibling_extensions[] = {
    ".o",  ".d",   ".dwo", ".dwp", ".gcno", ".su",    ".ci",  ".map",  ".pcm", ".gch",
    ".bc", ".dia", ".a",   ".so",  ".rlib", ".rmeta", ".mir", ".wasm", NULL,
};

static void add(char kind, const char *path, const char *suffix, struct buffer *out) {
    char located[PATH_MAX];
    if (!path || !*path || file_locate(path, located) < 0)
        return;
    buffer_printf(out, "%c%s%s", kind, located, suffix);
    buffer_append(out, "", 1);
}

/* Without its last extension. */
static bool find_stem(const char *path, char *ret) {
    const char *name = path_basename(path);
    const char *dot = *name ? strrchr(name + 1, '.') : NULL;
    return *name &&
           path_format(ret, "%.*s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path) == 0;
}

static void add_with_siblings(const char *path, struct buffer *out) {
    char stem[PATH_MAX];
    add('=', path, "", out);
    if (find_stem(path, stem))
        add('*', stem, ".", out);
}

/* `word` may be a part of an argument such as -Wl,-Map,FILE; `previous` is the word before it. */
static void add_if_output(const char *previous, const char *word, struct buffer *out) {
    for (size_t i = 0; i < ARRAY_SIZE(output_options); i++) {
        const char *rest = text_after(word, output_options[i]);
        if (rest && *rest == '=')
            add('=', rest + 1, "", out);
        else if (strcmp(previous, output_options[i]) == 0)
            add('=', word, "", out);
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

/* With no -o, each source's outputs get its stem, in the working directory. */
static void add_default_outputs(char *const *arguments, struct buffer *out) {
    bool is_assembly = false;
    for (char *const *at = arguments; *at; at++)
        is_assembly |= strcmp(*at, "-S") == 0;
    add_with_siblings("a.out", out);
    for (char *const *at = arguments; *at; at++) {
        char stem[PATH_MAX];
        if (command_option_takes_value(FAMILY_C, *at) && at[1]) {
            at++;
        } else if (**at != '-' && command_is_source(*at) && find_stem(path_basename(*at), stem)) {
            add('*', stem, ".", out);
            add('=', *at, ".gch", out);
            if (is_assembly)
                add('=', stem, ".s", out);
        }
    }
}

/* --emit=KIND=PATH,KIND */
static void add_emitted(const char *list, struct buffer *out) {
    char copy[PATH_MAX];
    for (char *rest = path_format(copy, "%s", list) == 0 ? copy : NULL, *item;
         (item = strsep(&rest, ","));)
        if (strsep(&item, "=") && item)
            add('=', item, "", out);
}

static void add_crate(const char *directory, const char *name, const char *extra,
                      struct buffer *out) {
    for (const char *const *prefix = (const char *[]){"", "lib", NULL}; *prefix; prefix++) {
        char path[PATH_MAX];
        if (strchr(name, '/') || strchr(extra, '/') ||
            path_format(path, "%s/%s%s%s", directory, *prefix, name, extra) < 0)
            return;
        add('*', path, ".", out);
        if (!**prefix)
            add('=', path, "", out);
    }
}

static void add_rust_outputs(const struct command *command, struct buffer *out) {
    char stem[PATH_MAX] = "";
    find_stem(path_basename(command->source), stem);
    const char *name = NULL;
    const char *extra = "";
    for (char *const *at = command->arguments; *at; at++) {
        name = command_option_value(at, "--crate-name") ?: name;
        const char *codegen =
            command_option_value(at, "-C") ?: command_option_value(at, "--codegen");
        extra = text_after(codegen ?: "", "extra-filename=") ?: extra;
        add_emitted(command_option_value(at, "--emit") ?: "", out);
    }
    const char *directory = command->output_directory ?: ".";
    add_crate(directory, name ?: stem, extra, out);
    if (!name && strchr(stem, '-')) {
        for (char *dash; (dash = strchr(stem, '-'));)
            *dash = '_';
        add_crate(directory, stem, extra, out);
    }
}

void output_allowlist_encode(const struct command *command, struct buffer *out) {
    if (command->output)
        add_with_siblings(command->output, out);
    add('=', command->depfile, "", out);
    if (command->family == FAMILY_RUST)
        add_rust_outputs(command, out);
    if (command->family == FAMILY_C)
        add_named_by_options(command->arguments, out);
    if (command->family == FAMILY_C && !command->output)
        add_default_outputs(command->arguments, out);
}

bool output_allowlist_contains(struct span output_allowlist, const struct output *output) {
    const char *path = output->path;
    if ((output->flags & OUTPUT_DIRECTORY) || (output->mode & ~0777U))
        return false;
    bool may_be_sibling = text_matches_any(strrchr(path, '.') ?: "", sibling_extensions);
    for (const char *item = NULL; (item = strings_next(output_allowlist, item));) {
        const char *rest = *item ? text_after(path, item + 1) : NULL;
        if (rest && (*item == '=' ? !*rest : may_be_sibling && !strchr(rest, '/')))
            return true;
    }
    return false;
}
