#include "services/cache/daemon/checkouts/path_leaks.h"

#include <ctype.h>
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/daemon/checkouts/compressed_sections.h"
#include "services/cache/tools/lookup.h"

/* --- The run. */

/* Depfiles, JSON and prefix maps would each spell these in their own way. Linkers and archivers
 * take a percent sign in an output's path for a place to fill in. */
static bool has_odd_character(const struct input_set *set, const char *path) {
    if (strchr(path, '%') && (ANY_TOOL(set->tools, links) || !ANY_TOOL(set->tools, compiles)))
        return true;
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
    return (root->uses & ROOT_IN_SOURCE_PATH) && !(root->uses & ROOT_MAPPED);
}

/* Tools look there for libraries whatever the checkout is. */
static bool holds_system_libraries(const char *root) {
    return path_below("/usr/local/lib", root) || path_below("/usr/lib", root);
}

static const char *remap_hint(const struct input_set *set) {
    return ANY_TOOL(set->tools, compiles) ? REMAP_HINT : "";
}

bool path_leaks_in_run(const struct relocation *relocation, const struct input_set *set,
                       const struct search *search, struct cause *cause) {
    if (set->relevant & 1U << CONDITION_ENVIRONMENT)
        return path_leak_found(cause, "a script or a plugin could depend on its path", "", "");
    if (set->tools & ~ALL_TOOLS)
        return path_leak_found(cause, "it was made with a tool that this Kiln does not know", "",
                               "");
    if (search->path_flag && *search->path_flag &&
        !(relocation->to.items[0].uses & ROOT_FLAGS_REFUSED))
        return path_leak_found(cause, "a flag could make its path count: ", search->path_flag, "");
    FOR_EACH_RELOCATED(root, relocation->from) {
        const char *other = relocation->to.items[root - relocation->from.items].path;
        if (has_odd_character(set, root->path) || has_odd_character(set, other))
            return path_leak_found(cause, "one of their paths has a character that tools escape",
                                   "", "");
        if ((root->uses & ROOT_IN_FLAG) ||
            ((root->uses & ROOT_UNDER_UNKNOWN_FLAG) && !(root->uses & ROOT_FLAGS_REFUSED)))
            return path_leak_found(cause, "a flag can put its path into the output", "", "");
        if (root->uses & ROOT_KNOWN_TO_MACRO)
            return path_leak_found(cause, "a procedural macro asked for its path", "", "");
        if (root->uses & ROOT_PART_MAPPED)
            return path_leak_found(cause, "a prefix map leaves part of its path in the output", "",
                                   "");
        if ((root->uses & ROOT_ENTERED) || holds_system_libraries(root->path) ||
            ((root->uses & ROOT_LEFT) && !have_one_parent(root->path, other)))
            return path_leak_found(cause, "the command goes through the directory above it", "",
                                   "; KILN_ROOT can name a wider root");
        if ((root->uses & ROOT_IN_OUTPUT) ||
            (ANY_TOOL(set->tools, relocation.names_sources_in_output) && names_its_files(root)))
            return path_leak_found(cause, PATH_IN_OUTPUT, "", remap_hint(set));
    }
    return false;
}

/* --- Outputs. */

static bool has_escaped_root(const struct roots *roots, struct span text) {
    FOR_EACH_RELOCATED(root, *roots) {
        if (root_is_escaped_in(root->path, text))
            return true;
    }
    return false;
}

static bool has_root(const void *roots, struct span text) {
    size_t unused;
    return roots_find(roots, text, &unused) || has_escaped_root(roots, text);
}

/* It holds the way from itself to each member, which is the same only within one root. */
static bool is_thin_archive_across_roots(const struct relocation *relocation, int fd) {
    char head[8];
    bool has_two = relocation->to.count > 1 && !root_is_name(&relocation->to.items[1]);
    return (has_two || (relocation->to.items[0].uses & ROOT_LEFT)) &&
           fd_read_at(fd, 0, head, sizeof(head)) >= 0 &&
           memcmp(head, "!<thin>\n", sizeof(head)) == 0 && file_has_any_word(fd, WORDS("../"));
}

/* Whether the output can hold the root in a form that no search finds. */
static bool hides_root(const struct relocation *relocation, const struct root *root,
                       const struct input_set *set, const char *directory, const char *name, int fd,
                       enum output_kind kind) {
    /* Assembly escapes some characters, and cuts long strings into pieces. */
    __auto_type keeps_paths_whole = ANY_TOOL(set->tools, relocation.keeps_paths_whole);
    bool is_whole =
        (root->uses & ROOT_ONLY_PREPROCESSED) || (keeps_paths_whole && keeps_paths_whole(fd));
    if (kind == OUTPUT_KIND_TEXT && !(root->uses & ROOT_MAPPED) &&
        ((names_its_files(root) && !is_whole) ||
         !root_is_ascii(relocation->from.items[root - relocation->to.items].path)))
        return true;
    FOR_EACH_TOOL(tool, set->tools) {
        if (tool->relocation.output_hides_root &&
            tool->relocation.output_hides_root(root, directory, name, fd))
            return true;
    }
    return false;
}

static bool has_hash_of_path(const struct input_set *set, const char *name, int fd) {
    FOR_EACH_TOOL(tool, set->tools) {
        if (tool->relocation.output_has_hash_of_path &&
            tool->relocation.output_has_hash_of_path(name, fd))
            return true;
    }
    return false;
}

static bool has_root_in_any_form(const struct relocation *relocation, const struct input_set *set,
                                 int fd) {
    if (file_has(fd, has_root, &relocation->from))
        return true;
    FOR_EACH_TOOL(tool, set->tools) {
        if (tool->relocation.output_has_root &&
            tool->relocation.output_has_root(&relocation->from, fd))
            return true;
    }
    return false;
}

bool output_is_rewritten(const struct input_set *set, int fd) {
    __auto_type is_rewritten = ANY_TOOL(set->tools, relocation.is_rewritten);
    return is_rewritten && is_rewritten(set->tools, fd);
}

bool path_leaks_in_output(const struct relocation *relocation, const struct input_set *set,
                          const char *directory, const struct output *output, int fd,
                          struct cause *cause) {
    const char *name = path_basename(output->path);
    enum output_kind kind = output_kind_of(fd);
    AUTO(fd) int unpacked = kind == OUTPUT_KIND_COMPRESSED ? compressed_sections_unpack(fd) : -1;
    if (has_root_in_any_form(relocation, set, fd) ||
        (unpacked >= 0 && has_root_in_any_form(relocation, set, unpacked)))
        return path_leak_found(cause, PATH_IN_OUTPUT, "", remap_hint(set));
    bool is_searched = kind == OUTPUT_KIND_TEXT || kind == OUTPUT_KIND_PLAIN ||
                       (unpacked >= 0 && !has_hash_of_path(set, name, unpacked));
    if (!is_searched || has_hash_of_path(set, name, fd))
        return path_leak_found(cause, "its path could be in ", name, ", whose format hides it");
    if (is_thin_archive_across_roots(relocation, fd))
        return path_leak_found(cause, "", name, " is a thin archive that leads out of its root");
    FOR_EACH_RELOCATED(root, relocation->to) {
        if (hides_root(relocation, root, set, directory, name, fd, kind))
            return path_leak_found(cause, "its path could end up in ", name, REMAP_HINT);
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
    FOR_EACH_RELOCATED(root, *roots) {
        if (!root_is_ascii(root->path))
            return false;
    }
    return true;
}

static bool need_quotes(const struct roots *roots) {
    FOR_EACH_RELOCATED(root, *roots) {
        if (strpbrk(root->path, " '"))
            return true;
    }
    return false;
}

static bool has_flag(const char *line, const char *end) {
    for (const char *at = line; at + 2 < end; at++)
        if (strchr(" '\"", *at) && at[1] == '-' && isalpha((unsigned char)at[2]))
            return true;
    return false;
}

/* Under -v a driver shows its commands, and quotes each word as a shell would need it. */
static bool has_root_in_command(const struct roots *roots, struct span text) {
    const char *end = (const char *)text.data + text.size;
    for (const char *line = text.data, *next; line < end; line = next) {
        next = (const char *)(memchr(line, '\n', (size_t)(end - line)) ?: end - 1) + 1;
        if (has_flag(line, next) && has_root(roots, (struct span){line, (size_t)(next - line)}))
            return true;
    }
    return false;
}

/* The others have been searched already. A diagnostic quotes a header's lines, and a linker's names
 * the sources of a library. */
static const char *find_quoted_input(const struct relocation *relocation,
                                     const struct input_set *relocated) {
    for (const struct input *input = relocated->inputs;
         input < relocated->inputs + relocated->count; input++) {
        if (input->kind != INPUT_FILE || (input->flags & INPUT_IS_PROGRAM) ||
            strstr(path_basename(input->path), ".so") ||
            roots_index_above(&relocation->to, input->path) >= 0)
            continue;
        AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
        if (file_has(fd, has_root, &relocation->from))
            return input->path;
    }
    return NULL;
}

bool path_leaks_in_diagnostics(const struct relocation *relocation,
                               const struct input_set *relocated, const struct search *search,
                               struct span text, struct cause *cause) {
    if (!has_root(&relocation->from, text))
        return false;
    bool is_verbatim = ANY_TOOL(relocated->tools, relocation.prints_paths_verbatim);
    if (has_escaped_root(&relocation->from, text) ||
        (!is_verbatim && (need_quotes(&relocation->from) || need_quotes(&relocation->to)) &&
         has_root_in_command(&relocation->from, text)) ||
        (!is_verbatim && !are_ascii(&relocation->to) &&
         has_root_within_message(&relocation->from, text)))
        return path_leak_found(cause, "its diagnostics could escape characters of its path", "",
                               "");
    const char *wrapping = ANY_TOOL(relocated->tools, relocation.wraps_diagnostics);
    if (wrapping && search->has_terminal_width)
        return path_leak_found(cause, wrapping, "", "");
    const char *quoted = is_verbatim ? NULL : find_quoted_input(relocation, relocated);
    return quoted && path_leak_found(cause, "", quoted, " names a checkout by its path");
}
