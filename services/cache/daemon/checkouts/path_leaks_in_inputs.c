/* The part of path_leaks.h that judges variables, and input files by their roles. */
#include <ar.h>
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/blind_flags.h"
#include "services/cache/action/elf.h"
#include "services/cache/action/markers.h"
#include "services/cache/daemon/checkouts/linker_script.h"
#include "services/cache/daemon/checkouts/macro_library.h"
#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/daemon/validate/output_kind.h"

enum {
    MAX_TEXT_BYTES = 16 << 20,
};

struct review {
    const struct move *move;
    const struct input_set *set;
    unsigned uses;      /* of all the roots that move */
    bool links_by_root; /* a linker may know one of its files by a root's path */
    bool has_fragments; /* of a linker script */
    bool *needs_watch;
    struct cause *cause;
};

static bool has_either_root(const void *context, struct span text) {
    const struct move *move = context;
    size_t unused;
    return roots_find(&move->from, text, &unused) || roots_find(&move->to, text, &unused);
}

static bool has_word(const void *words, struct span text) {
    for (const char *const *word = words; *word; word++)
        if (span_contains(text, *word))
            return true;
    return false;
}

/* --- Variables. */

/* Whether the value names the old checkout itself. The paths that the run found through it have
 * then been moved, and should not have been. */
static bool names_old_root(const struct move *move, const char *value) {
    struct move back = {move->to, move->from};
    AUTO(buffer) struct buffer there = {0};
    AUTO(buffer) struct buffer here = {0};
    move_text(&back, span_of_text(value), &there);
    move_text(move, buffer_span(&there), &here);
    return there.failed || here.failed || !span_equal(buffer_span(&here), span_of_text(value));
}

static bool binding_in_variables(const struct review *review, struct span environment) {
    /* Tools only open what these name. */
    static const char *const places[] = {"GCC_EXEC_PREFIX", "OBJC_INCLUDE_PATH",
                                         "OBJCPLUS_INCLUDE_PATH", NULL};
    const struct input_set *set = review->set;
    for (const struct variable *variable = set->variables;
         variable < set->variables + set->variable_count; variable++) {
        const char *value = environment_value(environment, variable->name);
        if (value && names_old_root(review->move, value))
            return binding_explain(review->cause, "", variable->name, " names the other checkout");
        /* What a crate does with one shows in its expansion. */
        if (variable->holds_root && !(set->traits & TRAIT_RUST) &&
            !text_matches_any(variable->name, places))
            return binding_explain(review->cause, "its path could end up in the output, by way of ",
                                   variable->name, "");
    }
    return false;
}

/* --- Files that steer a tool. */

static bool binding_in_macros(const struct review *review, const struct input *input, int fd) {
    unsigned harmful = MACRO_SEES_ARGUMENTS | (review->uses & ROOT_SPELLED ? MACRO_SEES_SPANS : 0) |
                       (review->uses & ROOT_IN_VARIABLE ? MACRO_SEES_EXPANSIONS : 0);
    unsigned abilities = macro_library_abilities(fd);
    if (!(abilities & harmful))
        return false;
    *review->needs_watch = true;
    return (abilities & MACRO_EVADES_WATCH) &&
           binding_explain(review->cause, "a procedural macro could ask for its path: ",
                           path_basename(input->path), "");
}

/* Those in gcc's own directory are as much a part of it as the specs that are built in. */
static bool holds_flags(const struct review *review, const char *path) {
    static const char *const endings[] = {".spec", ".cfg", NULL};
    const char *name = path_basename(path);
    return (strcmp(name, "specs") == 0 || blind_flags_is_spec_file(path) ||
            text_matches_any(strrchr(name, '.') ?: "", endings)) &&
           !(review->set->traits & TRAIT_RUST) &&
           (!strstr(path, "/lib/gcc") || roots_index_above(&review->move->to, path) >= 0);
}

/* clang reads these for a sanitizer without being told to. */
static bool is_default_ignore_list(const char *path) {
    return text_ends_with(path, "san_ignorelist.txt") || text_ends_with(path, "san_blacklist.txt");
}

static bool picks_by_symbol_only(struct span text) {
    const char *end = (const char *)text.data + text.size;
    for (const char *line = text.data; line < end;) {
        const char *line_end = memchr(line, '\n', (size_t)(end - line)) ?: end;
        size_t length = (size_t)(line_end - line);
        if (!strchr("\n#[", *line) && !(length > 4 && memcmp(line, "fun:", 4) == 0) &&
            !(length > 7 && memcmp(line, "global:", 7) == 0))
            return false;
        line = line_end + 1;
    }
    return true;
}

static bool is_blind_script(const struct move *move, const char *path, struct span text) {
    /* A thin archive names its members from where it is. */
    if (text.size >= SARMAG && memcmp(text.data, "!<thin>\n", SARMAG) == 0 &&
        roots_index_above(&move->to, path) >= 0)
        return true;
    /* The sources of a run that also compiles are full of words that look like such paths. */
    bool is_source = command_is_source(path) || text_ends_with(path, ".rs");
    FOR_EACH_MOVED(root, move->from) {
        if (!is_source && linker_script_may_enter(text, root->path))
            return false;
    }
    return linker_script_is_blind(text);
}

static bool binding_in_text(const struct review *review, const struct input *input, int fd) {
    bool has_flags = holds_flags(review, input->path);
    bool is_list = is_default_ignore_list(input->path);
    /* A linker takes any text for a script. */
    bool is_script = review->links_by_root;
    if (!has_flags && !is_list && !is_script)
        return false;
    AUTO(buffer) struct buffer content = {0};
    if (is_script && review->has_fragments && !has_flags && !is_list &&
        output_kind_by_head(fd) == OUTPUT_KIND_TEXT)
        buffer_printf(&content, LINKER_SCRIPT_OPENING);
    bool is_read = fd_read_all(fd, MAX_TEXT_BYTES, &content) >= 0;
    struct span text = buffer_span(&content);
    if (is_read && (!has_flags || blind_flags_cover_text(text)) &&
        (!is_list || picks_by_symbol_only(text)) &&
        (!is_script || is_blind_script(review->move, input->path, text)))
        return false;
    return binding_explain(review->cause, "", input->path, " could treat files by their paths");
}

/* --- Any file. */

/* LTO names and orders its modules by their paths. */
static bool takes_part_in_lto(const struct input *input, int fd) {
    static const char bitcode[] = "BC\xc0\xde";
    char head[8] = "";
    fd_read_at(fd, 0, head, sizeof(head));
    return strcmp(path_basename(input->path), "lto1") == 0 ||
           memcmp(head, bitcode, strlen(bitcode)) == 0 ||
           (memcmp(head, "!<arch>\n", sizeof(head)) == 0 && !text_after(input->path, "/usr/lib/") &&
            binding_file_has(fd, has_word, (const char *[]){"`\nBC\xc0\xde", NULL}));
}

static bool names_a_root(const struct review *review, const struct input *input, int fd,
                         bool is_binary) {
    if (roots_index_above(&review->move->to, input->path) >= 0)
        return binding_file_has(fd, has_either_root, review->move);
    /* The toolchain's own files are large, and matter only where a tool follows a path in them: a
     * linker looks for a library's dependencies along its rpath. */
    if (!is_binary)
        return !strstr(input->path, "/include/c++/") &&
               binding_file_has(fd, has_either_root, review->move);
    if (!review->links_by_root || (review->set->traits & TRAIT_RUST))
        return false;
    FOR_EACH_MOVED(root, review->move->from) {
        if (elf_section_has(fd, ".dynstr", (const char *[]){root->path, NULL}) > 0)
            return true;
    }
    return false;
}

static bool binding_in_file(const struct review *review, const struct input *input) {
    unsigned traits = review->set->traits;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
    bool is_binary = marker_scan_head(fd).is_binary;
    if (names_a_root(review, input, fd, is_binary))
        return binding_explain(review->cause, "", input->path, " names a checkout by its path");
    /* Its overrides go by the directories above the working one. */
    if ((traits & TRAIT_RUST) && text_ends_with(input->path, "/settings.toml") &&
        binding_file_has(fd, has_word, (const char *[]){"\"/", "'/", NULL}))
        return binding_explain(review->cause, "rustup has overrides in ", input->path, "");
    if ((traits & TRAIT_MACROS) && text_ends_with(input->path, ".so") &&
        binding_in_macros(review, input, fd))
        return true;
    if (review->links_by_root && !(traits & TRAIT_RUST) && takes_part_in_lto(input, fd))
        return binding_explain(review->cause, "LTO could go by the paths of its files", "", "");
    if (!is_binary && binding_in_text(review, input, fd))
        return true;
    return !stamp_is_of(&input->stamp, fd) &&
           binding_explain(review->cause, "", input->path, " is changing");
}

/* Whether the linker may know a file by a path through a root, wherever that leads. */
static bool links_by_root(const struct move *move, const struct input_set *set,
                          struct span environment) {
    if (!(set->traits & TRAIT_LINKER))
        return false;
    /* The run's own objects are in rustc's output directory, or among the temporary files. */
    if ((set->traits & TRAIT_RUST) ||
        has_either_root(move, span_of_text(environment_value(environment, "TMPDIR") ?: "")))
        return true;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if ((input->flags & INPUT_IS_SPELLED) && input->kind != INPUT_DIRECTORY)
            return true;
    return false;
}

static bool has_fragments(const struct input_set *set) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind != INPUT_FILE)
            continue;
        AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
        AUTO(buffer) struct buffer text = {0};
        if (!marker_scan_head(fd).is_binary && fd_read_all(fd, MAX_TEXT_BYTES, &text) >= 0 &&
            linker_script_has_fragments(buffer_span(&text)))
            return true;
    }
    return false;
}

bool binding_in_inputs(const struct move *move, const struct input_set *moved,
                       const struct query *query, bool *needs_watch, struct cause *cause) {
    struct review review = {move, moved, .cause = cause};
    review.needs_watch = needs_watch;
    FOR_EACH_MOVED(root, move->to) {
        review.uses |= root->uses;
    }
    review.links_by_root = links_by_root(move, moved, query->environment);
    review.has_fragments = review.links_by_root && has_fragments(moved);
    if (review.links_by_root && span_contains(query->command, "-flto"))
        return binding_explain(cause, "LTO could go by the paths of its files", "", "");
    if (binding_in_variables(&review, query->environment))
        return true;
    for (const struct input *input = moved->inputs; input < moved->inputs + moved->count; input++) {
        if (input->kind == INPUT_FILE && binding_in_file(&review, input))
            return true;
        if (input->kind == INPUT_SYMLINK && (moved->traits & TRAIT_MACROS) &&
            roots_index_above(&move->to, input->target) >= 0)
            return binding_explain(cause, "a procedural macro could read its path from ",
                                   input->path, "");
    }
    return false;
}
