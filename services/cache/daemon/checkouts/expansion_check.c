#include "services/cache/daemon/checkouts/expansion_check.h"

#include <ctype.h>
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/crates.h"
#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/daemon/checkouts/preprocessed.h"
#include "services/cache/observer/agent/watch.h"

enum {
    MAX_SOURCE_BYTES = 64 << 20,
    /* The first that is known to apply prefix maps to __builtin_FILE. */
    MAPPING_CLANG_VERSION = 14,
};

/* --- Whether it is needed. */

static bool holds_an_output(const char *directory, const struct result *result) {
    for (size_t i = 0; i < result->output_count; i++) {
        const char *rest = path_below(result->outputs[i].path, directory);
        if (rest && (!*rest || !strchr(rest + 1, '/')))
            return true;
    }
    return false;
}

static bool is_searched_for_crates(const struct input *input) {
    return input->kind == INPUT_LISTING && input->filter;
}

/* rustc, its loader and its linker name their directories, crates, libraries and temporary objects
 * by absolute paths. */
static bool is_rustcs_own_look(const struct input_set *set, const struct input *input,
                               const struct result *result) {
    if (input->kind == INPUT_DIRECTORY)
        return holds_an_output(input->path, result);
    const char *name = path_basename(input->path);
    return is_searched_for_crates(input) || is_searched_for_crates(&set->inputs[input->parent]) ||
           crate_is_file_name(name) || strstr(name, ".rcgu.");
}

/* Whether the source may have asked, by a root's path, if some file is there. */
static bool may_have_looked(const struct input_set *set, const struct result *result) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (!(input->flags & INPUT_IS_SPELLED))
            continue;
        if (set->traits & TRAIT_RUST
                ? (set->traits & TRAIT_MACROS) && !is_rustcs_own_look(set, input, result)
                : input->kind != INPUT_DIRECTORY)
            return true;
    }
    return false;
}

bool expansion_is_needed(const struct move *move, const struct input_set *moved,
                         const struct result *result, bool needs_watch) {
    if (!moved->source && !(moved->traits & (TRAIT_C | TRAIT_RUST)))
        return false;
    FOR_EACH_MOVED(root, move->to) {
        if ((root->uses & ROOT_RESOLVED) ||
            (!(root->uses & ROOT_PROVEN) &&
             (needs_watch || (root->uses & (ROOT_SPELLED | ROOT_IN_VARIABLE)) ||
              may_have_looked(moved, result))))
            return true;
    }
    return false;
}

/* --- The files that the two runs read. */

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const struct input *)a)->path, ((const struct input *)b)->path);
}

/* `sorted` is by path, and so is no tree any more. */
static const struct input *find_file(const struct input_set *sorted, const struct input *like) {
    const struct input *found =
        bsearch(like, sorted->inputs, sorted->count, sizeof(*like), compare_paths);
    return found && found->kind == INPUT_FILE ? found : NULL;
}

static bool is_in_old_checkout(const struct move *move, const struct input *input) {
    FOR_EACH_MOVED(root, move->from) {
        const char *new = move->to.items[root - move->from.items].path;
        /* A work tree may lie inside its repository. */
        if (path_below(new, root->path) &&
            (path_below(input->path, new) || path_below(new, input->path)))
            continue;
        if (path_below(input->path, root->path) ||
            (!input_is_directory(input) && path_below(root->path, input->path)))
            return true;
    }
    return false;
}

static bool starts_with_any(const struct input *input, const char *const *magics) {
    char head[16] = "";
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
    return fd_read_full(fd, head, sizeof(head) - 1) > 0 && text_matches_any(head, magics);
}

/* The preprocessor passes these over, and the compiler takes them as they are. */
static bool is_taken_as_it_is(const struct input *input) {
    static const char *const extensions[] = {".s", ".i", ".ii", ".mi", ".mii", NULL};
    return input->kind == INPUT_FILE &&
           text_matches_any(strrchr(input->path, '.') ?: "", extensions);
}

static bool is_response_file(const struct input *input, struct span command) {
    for (struct cursor in = cursor_over(command); !cursor_is_done(&in) && !in.failed;) {
        struct span word = cursor_sized(&in);
        if (word.size > 1 && *(const char *)word.data == '@' &&
            !((const char *)word.data)[word.size - 1] &&
            strcmp(path_basename((const char *)word.data + 1), path_basename(input->path)) == 0)
            return true;
    }
    return false;
}

static bool is_precompiled(const struct input *input) {
    return starts_with_any(input, (const char *[]){"gpch*", "CPCH*", NULL});
}

/* Of a file that the compile read, and the expansion did not. */
static bool has_known_role(const struct move *move, const struct input_set *moved,
                           const struct input *input, struct span command) {
    static const char *const linked[] = {"\177ELF*", "!<arch>\n*", "rust", NULL};
    if (is_precompiled(input))
        return false;
    /* path_leaks_in_inputs.c has looked at a linker's scripts. clippy reads Cargo.toml for its
     * lints. */
    return roots_index_above(&move->to, input->path) < 0 || (moved->traits & TRAIT_LINKER) ||
           input == &moved->inputs[moved->source] || is_response_file(input, command) ||
           ((moved->traits & TRAIT_RUST) && text_ends_with(input->path, "/Cargo.toml")) ||
           starts_with_any(input, linked);
}

static bool looks_into_old_checkout(const struct move *move, const struct input_set *seen,
                                    struct cause *cause) {
    for (const struct input *input = seen->inputs; input < seen->inputs + seen->count; input++)
        if (is_in_old_checkout(move, input))
            return binding_explain(cause, "its source names a checkout by its path: ", input->path,
                                   "");
    return false;
}

static bool binds_by_files(const struct move *move, const struct input_set *moved,
                           struct input_set *seen, bool is_trial, struct span command,
                           struct cause *cause) {
    qsort(seen->inputs, seen->count, sizeof(*seen->inputs), compare_paths);
    for (const struct input *input = moved->inputs; input < moved->inputs + moved->count; input++) {
        if (input->kind != INPUT_FILE)
            continue;
        const struct input *same = find_file(seen, input);
        if (same && !stamp_equal(&same->stamp, &input->stamp))
            return binding_explain(cause, "", input->path, " is changing");
        /* A trial reads a precompiled header, but does not show what went into it. */
        if (same ? is_trial && is_precompiled(input) : !has_known_role(move, moved, input, command))
            return binding_explain(cause, "its path could reach the output by way of ", input->path,
                                   "");
    }
    return false;
}

/* gcc calls a system header by its real path where that is shorter than the way to it. */
static bool depends_on_length(const struct move *move, const struct input_set *seen) {
    FOR_EACH_MOVED(root, move->to) {
        size_t index = (size_t)(root - move->to.items);
        unsigned uses = root->uses | seen->roots.items[index].uses;
        if ((uses & ROOT_SPELLED) && ((uses & ROOT_RESOLVED) || !(root->uses & ROOT_SPELLED)))
            return true;
    }
    return false;
}

/* --- The text. */

/* Not a member in C or Rust: `a.include(`, `.macro = 1`. */
static bool is_directive(const char *start, const char *at, const char *end) {
    bool follows_escape = at - start >= 2 && at[-2] == '\\';
    if (at > start && !follows_escape && (isalnum((unsigned char)at[-1]) || strchr("_)]", at[-1])))
        return false;
    while (++at < end && isalpha((unsigned char)*at))
        continue;
    const char *name_end = at;
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at < end && (at > name_end ? !strchr("=.;,)}", *at) : strchr("\"\\/", *at) != NULL);
}

static bool has_directive(struct span text, const char *const *names) {
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data; at < end && (at = memchr(at, '.', (size_t)(end - at))); at++)
        for (size_t i = 0; names[i]; i++)
            if ((size_t)(end - at) > strlen(names[i]) &&
                strncasecmp(at, names[i], strlen(names[i])) == 0 &&
                is_directive(text.data, at, end))
                return true;
    return false;
}

/* By the name of its directory of headers. 0 if that does not tell. */
static unsigned long clang_version(const struct input_set *set) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        const char *version = strstr(input->path, "/clang/");
        if (version && input_is_directory(input) && text_ends_with(version, "/include"))
            return strtoul(version + strlen("/clang/"), NULL, 10);
    }
    return 0;
}

static const char *find_word(struct span text, const char *const *words) {
    while (*words && !span_contains(text, *words))
        words++;
    return *words;
}

/* The builtin by which the compiler would get at a path below the root, or NULL. */
static const char *find_builtin(struct span text, const struct root *root,
                                const struct input_set *set) {
    static const char *const of_files[] = {"__builtin_FILE", "__builtin_source_location", NULL};
    /* clang names a lambda or an unnamed type by its file, whatever the prefix maps say. */
    static const char *const of_types[] = {
        "__PRETTY_FUNCTION__",   "__FUNCSIG__", "__builtin_FUNC", "__builtin_source_location",
        "__builtin_dump_struct", "@encode",     "@ encode",       NULL};
    if (!(set->traits & TRAIT_C) || !(root->uses & ROOT_SPELLED))
        return NULL;
    bool is_clang = set->traits & TRAIT_CLANG;
    bool is_hidden =
        (root->uses & ROOT_MAPPED) && (!is_clang || clang_version(set) >= MAPPING_CLANG_VERSION);
    return (is_clang ? find_word(text, of_types) : NULL)
               ?: is_hidden ? NULL
                            : find_word(text, of_files);
}

/* What a source does that its text does not show. */
struct hidden {
    bool by_assembler;
    bool by_pragma;
};

static bool binds_by_text(const struct move *move, const struct input_set *set, struct span text,
                          struct hidden *hidden, struct cause *cause) {
    FOR_EACH_MOVED(root, move->to) {
        const char *hint = root->uses & ROOT_MAPPED ? "" : REMAP_HINT;
        if (span_contains(text, root->path) || root_is_escaped_in(root->path, text))
            return binding_explain(cause, "its path could end up in the output, by way of ",
                                   set->traits & TRAIT_RUST ? "env! or a macro" : "__FILE__", hint);
        const char *builtin = find_builtin(text, root, set);
        if (builtin)
            return binding_explain(cause, "its path could end up in the output, by way of ",
                                   builtin, set->traits & TRAIT_CLANG ? "" : hint);
    }
    /* The assembler has its own includes, and its own macros to put them together. */
    if (!has_directive(text,
                       (const char *[]){".incbin", ".include", ".macro", ".irp", ".irep", NULL}))
        return false;
    hidden->by_assembler = true;
    /* After these two, a macro replaces bare words, even those of a path in a line marker. */
    return ((set->traits & TRAIT_RUST) ||
            has_directive(text, (const char *[]){".altmacro", ".mri", NULL})) &&
           binding_explain(
               cause, "its assembly has includes or macros, which could name a checkout", "", "");
}

static bool binds_by_preprocessed(const struct move *move, const struct input_set *set,
                                  struct span text, struct hidden *hidden, struct cause *cause) {
    AUTO(buffer) struct buffer visible = {0};
    if (!preprocessed_filter(text, &visible) && (set->traits & TRAIT_GCC))
        hidden->by_pragma = true;
    return visible.failed || binds_by_text(move, set, buffer_span(&visible), hidden, cause);
}

static bool binds_by_source(const struct move *move, const struct input_set *set,
                            const struct expansion *expansion, struct hidden *hidden,
                            struct cause *cause) {
    if (set->traits & TRAIT_RUST)
        return binds_by_text(move, set, expansion->text, hidden, cause);
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        AUTO(buffer) struct buffer text = {0};
        if (is_taken_as_it_is(input) &&
            (file_read(AT_FDCWD, input->path, MAX_SOURCE_BYTES, &text) < 0 ||
             binds_by_preprocessed(move, set, buffer_span(&text), hidden, cause)))
            return true;
    }
    return binds_by_preprocessed(move, set, expansion->text, hidden, cause);
}

/* --- The proof. */

static bool binds_by_macros(const struct input_set *seen, struct cause *cause) {
    for (size_t i = 0; i < seen->roots.count; i++)
        if (seen->roots.items[i].uses & ROOT_KNOWN_TO_MACRO)
            return binding_explain(cause, "a procedural macro asked for its path", "", "");
    for (size_t i = 0; i < seen->variable_count; i++)
        if (strcmp(seen->variables[i].name, WATCH_VARIABLE) == 0)
            return false;
    return binding_explain(cause, "a procedural macro could ask for its path", "", "");
}

/* Returns false if the run's inputs cannot be compared with those of the compile. */
static bool take_observation(const struct move *move, const struct input_set *moved,
                             const struct expansion *expansion, struct arena *arena,
                             struct input_set *seen, struct cause *cause) {
    struct cursor in = cursor_over(expansion->observation);
    *seen = (struct input_set){0};
    input_set_decode(&in, arena, seen);
    if (in.failed)
        return false;
    if ((moved->traits & TRAIT_GCC) && depends_on_length(move, seen))
        return !binding_explain(cause, "gcc names a system header by the length of its path", "",
                                "");
    return !looks_into_old_checkout(move, seen, cause);
}

static enum expansion_kind kind_that_shows(const struct move *move, struct hidden hidden) {
    FOR_EACH_MOVED(root, move->to) {
        if (hidden.by_pragma && (root->uses & ROOT_SPELLED) && !(root->uses & ROOT_MAPPED))
            return EXPANSION_TRIAL_WITHOUT_PATHS;
    }
    return hidden.by_pragma || hidden.by_assembler ? EXPANSION_TRIAL : EXPANSION_OF_MACROS;
}

static const struct expansion *expand(struct expander *expander, enum expansion_kind kind,
                                      struct cause *cause) {
    static const char *const failures[] = {
        [EXPANSION_OF_MACROS] = "the compiler could not show what its macros do with its path",
        [EXPANSION_TRIAL] = "a trial compile could not show what its source does with its path",
        [EXPANSION_TRIAL_WITHOUT_PATHS] =
            "a #pragma GCC target or optimize could hide a use of __FILE__" REMAP_HINT,
    };
    const struct expansion *expansion = expander->expand(expander, kind);
    if (!expansion && cause->kind != CAUSE_OTHER_CHECKOUT)
        binding_explain(cause, failures[kind], "", "");
    return expansion;
}

bool expansion_proves_unbound(struct expander *expander, const struct move *move,
                              struct input_set *moved, struct span command, struct cause *cause) {
    AUTO(arena) struct arena arena = {0};
    struct input_set seen;
    struct hidden hidden = {0};
    const struct expansion *expansion = expand(expander, EXPANSION_OF_MACROS, cause);
    if (!expansion || !take_observation(move, moved, expansion, &arena, &seen, cause) ||
        ((moved->traits & TRAIT_MACROS) && binds_by_macros(&seen, cause)) ||
        binds_by_source(move, moved, expansion, &hidden, cause))
        return false;
    enum expansion_kind kind = kind_that_shows(move, hidden);
    bool is_trial = kind != EXPANSION_OF_MACROS;
    if (is_trial) {
        const struct expansion *trial = expand(expander, kind, cause);
        if (!trial || !take_observation(move, moved, trial, &arena, &seen, cause))
            return false;
    }
    if (binds_by_files(move, moved, &seen, is_trial, command, cause))
        return false;
    FOR_EACH_MOVED(root, move->to) {
        moved->roots.items[root - move->to.items].uses |= ROOT_PROVEN;
    }
    return true;
}
