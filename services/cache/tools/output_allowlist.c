#include "services/cache/tools/output_allowlist.h"

#include "libs/base/file.h"
#include "libs/base/text.h"

/* What toolchains make, and people do not write: main.c and main.sh have main.o's stem too. */
static const char *const sibling_extensions[] = {
    ".o",  ".d",   ".dwo", ".dwp", ".gcno", ".su",    ".ci",  ".map",  ".pcm", ".gch",
    ".bc", ".dia", ".a",   ".so",  ".rlib", ".rmeta", ".mir", ".wasm", ".ddi", NULL,
};

static void add(char kind, const char *path, const char *suffix, struct buffer *out) {
    char located[PATH_MAX];
    if (!path || !*path || file_locate(path, located) < 0)
        return;
    buffer_printf(out, "%c%s%s", kind, located, suffix);
    buffer_append(out, "", 1);
}

void output_allowlist_add_file(const char *path, const char *suffix, struct buffer *out) {
    add('=', path, suffix, out);
}

void output_allowlist_add_stem(const char *stem, struct buffer *out) {
    add('*', stem, ".", out);
}

bool path_without_extension(const char *path, char *ret) {
    const char *name = path_basename(path);
    const char *dot = *name ? strrchr(name + 1, '.') : NULL;
    return *name &&
           path_format(ret, "%.*s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path) == 0;
}

void output_allowlist_add_with_siblings(const char *path, struct buffer *out) {
    char stem[PATH_MAX];
    output_allowlist_add_file(path, "", out);
    if (path_without_extension(path, stem))
        output_allowlist_add_stem(stem, out);
}

void output_allowlist_encode(const struct command *command, struct buffer *out) {
    if (command->output)
        output_allowlist_add_with_siblings(command->output, out);
    output_allowlist_add_file(command->depfile, "", out);
    if (command->rules->list_outputs)
        command->rules->list_outputs(command, out);
}

bool output_allowlist_contains(struct span output_allowlist, const struct output *output) {
    const char *path = output->path;
    if ((output->flags & OUTPUT_DIRECTORY) || (output->mode & ~0777U))
        return false;
    /* The launcher makes sure of that flag. */
    if ((output->flags & OUTPUT_TREE) && !(output->flags & OUTPUT_CONFINED))
        return false;
    bool may_be_sibling = text_matches_any(strrchr(path, '.') ?: "", sibling_extensions);
    for (const char *item = NULL; (item = strings_next(output_allowlist, item));) {
        const char *rest = *item ? text_after(path, item + 1) : NULL;
        if (rest && (*item == '=' ? !*rest : may_be_sibling && !strchr(rest, '/')))
            return true;
    }
    return false;
}
