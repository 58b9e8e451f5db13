#include "services/cache/binding.h"

#include <ctype.h>
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/common/crates.h"
#include "services/cache/common/markers.h"
#include "services/cache/output_kind.h"

#define REMAP_HINT "; KILN_REMAP=1 hides it"

enum {
    WINDOW_BYTES = 256 * 1024,
};

#define FOR_EACH_MOVED(root, roots)                                                             \
    for (const struct root *root = (roots).items; root < (roots).items + (roots).count; root++) \
        if (root->path)

static bool bind(struct cause *cause, const char *before, const char *subject, const char *after) {
    cause_set(cause, CAUSE_OTHER_CHECKOUT, "%s%s%s", before, subject, after);
    return true;
}

/* Depfiles, JSON and prefix maps would each spell these in their own way. */
static bool has_odd_character(const char *path) {
    for (; *path; path++)
        if ((unsigned char)*path < ' ' || strchr("\"\\$#:=", *path))
            return true;
    return false;
}

static bool have_one_parent(const char *a, const char *b) {
    size_t length = (size_t)(path_basename(a) - a);
    return length == (size_t)(path_basename(b) - b) && memcmp(a, b, length) == 0;
}

/* Whether __FILE__ or file!() can yield a path with the root in it. */
static bool names_its_files(const struct root *root) {
    return (root->uses & ROOT_SPELLED) && !(root->uses & ROOT_MAPPED);
}

bool binding_in_run(const struct move *move, const struct input_set *set, struct cause *cause) {
    if (set->relevant & 1U << CONDITION_ENVIRONMENT)
        return bind(cause, "a script or a plugin could depend on its path", "", "");
    FOR_EACH_MOVED(root, move->from) {
        const char *other = move->to.items[root - move->from.items].path;
        if (has_odd_character(root->path) || has_odd_character(other))
            return bind(cause, "one of their paths has a character that tools escape", "", "");
        if (root->uses & ROOT_IN_FLAG)
            return bind(cause, "a flag can put its path into the output", "", "");
        if (root->uses & ROOT_KNOWN_TO_MACRO)
            return bind(cause, "a procedural macro asked for its path", "", "");
        if (root->uses & ROOT_PART_MAPPED)
            return bind(cause, "a prefix map leaves part of its path in the output", "", "");
        if ((root->uses & ROOT_ENTERED) ||
            ((root->uses & ROOT_LEFT) && !have_one_parent(root->path, other)))
            return bind(cause, "the command goes through the directory above it", "",
                        "; KILN_ROOT can name a wider root");
        if ((root->uses & ROOT_IN_OUTPUT) || ((set->traits & TRAIT_RUST) && names_its_files(root)))
            return bind(cause, "its path would end up in the output", "",
                        (set->traits & (TRAIT_C | TRAIT_RUST)) && !(root->uses & ROOT_MAPPED)
                            ? REMAP_HINT
                            : "");
    }
    return false;
}

/* Calls `has` on overlapping windows of a file. A file that cannot be read has it. */
static bool file_has(int fd, bool (*has)(const void *context, struct span text),
                     const void *context) {
    AUTO(memory) char *window = malloc(WINDOW_BYTES);
    for (off_t at = 0; window; at += WINDOW_BYTES - 2 * PATH_MAX) {
        ssize_t size = pread(fd, window, WINDOW_BYTES, at);
        if (size < 0 || has(context, (struct span){window, (size_t)size}))
            return true;
        if (size < WINDOW_BYTES)
            return false;
    }
    return true;
}

static bool has_root(const void *roots, struct span text) {
    size_t unused;
    return roots_find(roots, text, &unused);
}

/* As a linker names the bytes of a file that it takes with `-b binary`. */
static bool has_root_as_symbol(const void *context, struct span text) {
    const struct roots *roots = context;
    FOR_EACH_MOVED(root, *roots) {
        char symbol[PATH_MAX];
        path_format(symbol, "_binary_%s", root->path);
        for (char *c = symbol; *c; c++)
            *c = isalnum((unsigned char)*c) ? *c : '_';
        if (span_contains(text, symbol))
            return true;
    }
    return false;
}

static bool has_root_in_any_form(const void *roots, struct span text) {
    return has_root(roots, text) || has_root_as_symbol(roots, text);
}

static bool has_either_root(const void *context, struct span text) {
    const struct move *move = context;
    return has_root(&move->from, text) || has_root(&move->to, text);
}

/* Whether text[0, size) ends in `word`, white space aside. */
static bool ends_in(const char *text, size_t size, const char *word) {
    for (size_t left = strlen(word); left > 0; size--) {
        if (size == 0 ||
            (!isspace((unsigned char)text[size - 1]) && text[size - 1] != word[--left]))
            return false;
    }
    return true;
}

/* Whether Rust source names the variable other than to include a file from its directory. */
static bool has_other_use(const void *name, struct span text) {
    char quoted[PATH_MAX];
    path_format(quoted, "\"%s\"", (const char *)name);
    const char *start = text.data;
    const char *end = start + text.size;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), quoted, strlen(quoted)));
         at++) {
        size_t size = (size_t)(at - start);
        if (!ends_in(start, size, "include!(concat!(env!(") &&
            !ends_in(start, size, "include_str!(concat!(env!(") &&
            !ends_in(start, size, "include_bytes!(concat!(env!("))
            return true;
    }
    return false;
}

static bool has_word(const void *words, struct span text) {
    for (const char *const *word = words; *word; word++)
        if (span_contains(text, *word))
            return true;
    return false;
}

/* The toolchain's own files name no checkout, and its headers hand __FILE__ on as a plain string.
 */
static bool is_standard(const struct move *move, const struct input *input, int fd) {
    FOR_EACH_MOVED(root, move->to) {
        if (path_below(input->path, root->path))
            return false;
    }
    return strstr(input->path, "/include/c++/") || text_ends_with(input->path, "/assert.h") ||
           marker_scan_head(fd).is_binary;
}

static bool binding_in_input(const struct move *move, const struct input_set *set,
                             const struct input *input, const char *const *words,
                             struct cause *cause) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
    if (fd >= 0 && is_standard(move, input, fd))
        return false;
    if (file_has(fd, has_either_root, move))
        return bind(cause, "", input->path, " names a checkout by its path");
    /* Its overrides go by the directories above the working one. */
    if ((set->traits & TRAIT_RUST) && text_ends_with(input->path, "/settings.toml") &&
        file_has(fd, has_word, (const char *[]){"\"/", "'/", NULL}))
        return bind(cause, "rustup has overrides in ", input->path, "");
    for (const struct variable *variable = set->variables;
         variable < set->variables + set->variable_count; variable++)
        if (variable->holds_root && text_ends_with(input->path, ".rs") &&
            file_has(fd, has_other_use, variable->name))
            return bind(cause, "its path could end up in the output, by way of ", variable->name,
                        "");
    if (*words && file_has(fd, has_word, words))
        return bind(cause,
                    "its path could end up in the output, by way of __FILE__ or the like in ",
                    input->path, REMAP_HINT);
    return !stamp_is_of(&input->stamp, fd) && bind(cause, "", input->path, " is changing");
}

bool binding_in_inputs(const struct move *move, const struct input_set *moved, struct span command,
                       struct cause *cause) {
    const char *words[6] = {0};
    bool is_spelled = false;
    bool is_named = false;
    FOR_EACH_MOVED(root, move->from) {
        is_spelled |= (moved->traits & TRAIT_C) && (root->uses & ROOT_SPELLED);
        is_named |= (moved->traits & TRAIT_C) && names_its_files(root);
    }
    size_t count = 0;
    /* clang names a lambda by its file, whatever the prefix maps say. */
    if (is_spelled && (moved->traits & TRAIT_CLANG))
        words[count++] = "__PRETTY_FUNCTION__";
    if (is_named)
        memcpy(words + count,
               (const char *[]){"__FILE__", "__BASE_FILE__", "__builtin_FILE", "source_location"},
               4 * sizeof(*words));
    if (has_word(words, command))
        return bind(cause, "its path could end up in the output, by way of a flag's __FILE__", "",
                    REMAP_HINT);
    for (const struct input *input = moved->inputs; input < moved->inputs + moved->count; input++)
        if (input->kind == INPUT_FILE && binding_in_input(move, moved, input, words, cause))
            return true;
    return false;
}

static bool is_plain_ascii(const char *path) {
    while (*path > ' ' && *path < 0x7f)
        path++;
    return !*path;
}

bool binding_in_output(const struct move *move, const struct input_set *set, const char *directory,
                       const struct output *output, int fd, struct cause *cause) {
    const char *name = path_basename(output->path);
    bool compiles = set->traits & (TRAIT_C | TRAIT_RUST);
    if (file_has(fd, set->traits & TRAIT_LINKER ? has_root_in_any_form : has_root, &move->from))
        return bind(cause, "its path would end up in the output",
                    set->traits & TRAIT_LINKER ? ", perhaps as an rpath" : "",
                    !compiles || (move->to.items[0].uses & ROOT_MAPPED) ? "" : REMAP_HINT);
    enum output_kind kind = output_kind_of(fd);
    if (kind != OUTPUT_KIND_TEXT && kind != OUTPUT_KIND_PLAIN)
        return bind(cause, "its path could be in ", name, ", whose format hides it");
    FOR_EACH_MOVED(root, move->to) {
        /* Assembly escapes some characters, and cuts long strings into pieces. */
        if (kind == OUTPUT_KIND_TEXT && !(root->uses & ROOT_MAPPED) &&
            (names_its_files(root) ||
             !is_plain_ascii(move->from.items[root - move->to.items].path)))
            return bind(cause, "its path could end up in ", name, REMAP_HINT);
        /* A crate's hash covers the working directory. */
        if ((set->traits & TRAIT_RUST) && crate_is_file_name(name) &&
            path_below(directory, root->path) && !(root->uses & ROOT_MAPPED))
            return bind(cause, "its path would end up in the output", "", REMAP_HINT);
    }
    return false;
}
