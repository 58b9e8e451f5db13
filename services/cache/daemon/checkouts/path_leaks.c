#include "services/cache/daemon/checkouts/path_leaks.h"

#include <ctype.h>
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/crates.h"
#include "services/cache/action/elf.h"
#include "services/cache/daemon/validate/output_kind.h"

enum {
    WINDOW_BYTES = 256 * 1024,
};

bool binding_explain(struct cause *cause, const char *before, const char *subject,
                     const char *after) {
    cause_set(cause, CAUSE_OTHER_CHECKOUT, "%s%s%s", before, subject, after);
    return true;
}

bool binding_file_has(int fd, bool (*has)(const void *context, struct span text),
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

/* --- The run. */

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

/* Tools look there for libraries whatever the checkout is. */
static bool holds_system_libraries(const char *root) {
    return path_below("/usr/local/lib", root) || path_below("/usr/lib", root);
}

bool binding_in_run(const struct move *move, const struct input_set *set,
                    const struct search *search, struct cause *cause) {
    if (set->relevant & 1U << CONDITION_ENVIRONMENT)
        return binding_explain(cause, "a script or a plugin could depend on its path", "", "");
    if (search->binding_flag && *search->binding_flag)
        return binding_explain(cause, "a flag could make its path count: ", search->binding_flag,
                               "");
    FOR_EACH_MOVED(root, move->from) {
        const char *other = move->to.items[root - move->from.items].path;
        if (has_odd_character(root->path) || has_odd_character(other))
            return binding_explain(cause, "one of their paths has a character that tools escape",
                                   "", "");
        if (root->uses & ROOT_IN_FLAG)
            return binding_explain(cause, "a flag can put its path into the output", "", "");
        if (root->uses & ROOT_KNOWN_TO_MACRO)
            return binding_explain(cause, "a procedural macro asked for its path", "", "");
        if (root->uses & ROOT_PART_MAPPED)
            return binding_explain(cause, "a prefix map leaves part of its path in the output", "",
                                   "");
        if ((root->uses & ROOT_ENTERED) || holds_system_libraries(root->path) ||
            ((root->uses & ROOT_LEFT) && !have_one_parent(root->path, other)))
            return binding_explain(cause, "the command goes through the directory above it", "",
                                   "; KILN_ROOT can name a wider root");
        if ((root->uses & ROOT_IN_OUTPUT) || ((set->traits & TRAIT_RUST) && names_its_files(root)))
            return binding_explain(
                cause, "its path would end up in the output", "",
                (set->traits & (TRAIT_C | TRAIT_RUST)) && !(root->uses & ROOT_MAPPED) ? REMAP_HINT
                                                                                      : "");
    }
    return false;
}

/* --- Outputs. */

static bool has_escaped_root(const struct roots *roots, struct span text) {
    FOR_EACH_MOVED(root, *roots) {
        if (root_is_escaped_in(root->path, text))
            return true;
    }
    return false;
}

static bool has_root(const void *roots, struct span text) {
    size_t unused;
    return roots_find(roots, text, &unused) || has_escaped_root(roots, text);
}

/* As a linker names the bytes of a file that it takes for plain data. */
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

static bool has_word(const void *word, struct span text) {
    return span_contains(text, word);
}

static bool has_crate_metadata(const void *unused, struct span text) {
    static const char magic[] = "rust\0\0";
    return memmem(text.data, text.size, magic, sizeof(magic));
}

static bool is_debug_section(void *context, int fd, const char *name, const Elf64_Shdr *section) {
    return strcmp(name, ".debug_line") == 0;
}

/* It holds the way from itself to each member, which is the same only within one root. */
static bool is_thin_archive_across_roots(const struct move *move, int fd) {
    char head[8];
    return (move->to.count > 1 || (move->to.items[0].uses & ROOT_LEFT)) &&
           fd_read_at(fd, 0, head, sizeof(head)) >= 0 &&
           memcmp(head, "!<thin>\n", sizeof(head)) == 0 && binding_file_has(fd, has_word, "../");
}

/* Whether the output can hold the root in a form that no search finds. */
static bool hides_root(const struct move *move, const struct root *root,
                       const struct input_set *set, const char *directory, const char *name, int fd,
                       enum output_kind kind) {
    /* Assembly escapes some characters, and cuts long strings into pieces. */
    if (kind == OUTPUT_KIND_TEXT && !(root->uses & ROOT_MAPPED) &&
        (names_its_files(root) || !root_is_ascii(move->from.items[root - move->to.items].path)))
        return true;
    /* A crate's hash covers the working directory. */
    if (set->traits & TRAIT_RUST)
        return path_below(directory, root->path) && !(root->uses & ROOT_MAPPED) &&
               (crate_is_file_name(name) || binding_file_has(fd, has_crate_metadata, NULL));
    /* clang cuts a file's path in two where it parts from the working directory. */
    return (set->traits & TRAIT_CLANG) && (root->uses & ROOT_SPELLED) &&
           !(root->uses & ROOT_DEBUG_MAPPED) && elf_find_section(fd, is_debug_section, NULL) > 0;
}

/* Whether it has a name or an id that is made from a source's real path, or from its inode. */
static bool has_hash_of_path(const struct input_set *set, const char *name, int fd) {
    if ((set->traits & TRAIT_OLD_GCC) && text_ends_with(name, ".dwo"))
        return true;
    /* An anonymous namespace under Microsoft's ABI, and a region of OpenMP's for a device. */
    return (set->traits & TRAIT_CLANG) && (binding_file_has(fd, has_word, "?A0x") ||
                                           binding_file_has(fd, has_word, "__omp_offloading_"));
}

bool binding_in_output(const struct move *move, const struct input_set *set, const char *directory,
                       const struct output *output, int fd, struct cause *cause) {
    const char *name = path_basename(output->path);
    bool compiles = set->traits & (TRAIT_C | TRAIT_RUST);
    if (binding_file_has(fd, set->traits & TRAIT_LINKER ? has_root_in_any_form : has_root,
                         &move->from))
        return binding_explain(cause, "its path would end up in the output",
                               set->traits & TRAIT_LINKER ? ", perhaps as an rpath" : "",
                               !compiles || (move->to.items[0].uses & ROOT_MAPPED) ? ""
                                                                                   : REMAP_HINT);
    enum output_kind kind = output_kind_of(fd);
    if ((kind != OUTPUT_KIND_TEXT && kind != OUTPUT_KIND_PLAIN) || has_hash_of_path(set, name, fd))
        return binding_explain(cause, "its path could be in ", name, ", whose format hides it");
    if (is_thin_archive_across_roots(move, fd))
        return binding_explain(cause, "", name, " is a thin archive that leads out of its root");
    FOR_EACH_MOVED(root, move->to) {
        if (hides_root(move, root, set, directory, name, fd, kind))
            return binding_explain(cause, "its path could end up in ", name, REMAP_HINT);
    }
    return false;
}

/* --- Diagnostics. */

/* Where a compiler says which file it means, it prints the path's bytes as they are. Within a
 * message it may escape them. */
static bool has_root_within_message(const struct roots *roots, struct span text) {
    const char *end = (const char *)text.data + text.size;
    size_t index;
    for (const char *at = text.data;
         (at = roots_find(roots, (struct span){at, (size_t)(end - at)}, &index));) {
        at += strlen(roots->items[index].path);
        while (at < end && (unsigned char)*at >= ' ' && (unsigned char)*at < 0x7f &&
               !strchr(":'\"", *at))
            at++;
        if (at == end || *at != ':')
            return true;
    }
    return false;
}

static bool are_ascii(const struct roots *roots) {
    FOR_EACH_MOVED(root, *roots) {
        if (!root_is_ascii(root->path))
            return false;
    }
    return true;
}

/* The others have been searched already. A diagnostic quotes a header's lines, and a linker's names
 * the sources of a library. */
static const char *find_quoted_input(const struct move *move, const struct input_set *moved) {
    for (const struct input *input = moved->inputs; input < moved->inputs + moved->count; input++) {
        if (input->kind != INPUT_FILE || (input->flags & INPUT_IS_PROGRAM) ||
            strstr(path_basename(input->path), ".so") ||
            roots_index_above(&move->to, input->path) >= 0)
            continue;
        AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
        if (binding_file_has(fd, has_root, &move->from))
            return input->path;
    }
    return NULL;
}

bool binding_in_diagnostics(const struct move *move, const struct input_set *moved,
                            const struct search *search, struct span text, struct cause *cause) {
    if (!has_root(&move->from, text))
        return false;
    bool is_rust = moved->traits & TRAIT_RUST;
    if (has_escaped_root(&move->from, text) ||
        (!is_rust && !are_ascii(&move->to) && has_root_within_message(&move->from, text)))
        return binding_explain(cause, "its diagnostics could escape characters of its path", "",
                               "");
    if ((moved->traits & TRAIT_CLANG) && search->has_terminal_width)
        return binding_explain(
            cause, "clang breaks its diagnostics into lines by the length of its path", "", "");
    const char *quoted = is_rust ? NULL : find_quoted_input(move, moved);
    return quoted && binding_explain(cause, "", quoted, " names a checkout by its path");
}
