/* bfd, gold, lld and mold. */
#include <ar.h>
#include <ctype.h>
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/c/command.h"
#include "services/cache/tools/c/linker_script.h"
#include "services/cache/tools/c/sources.h"
#include "services/cache/tools/flag_files.h"
#include "services/cache/tools/formats/object.h"
#include "services/cache/tools/markers.h"
#include "services/cache/tools/tool.h"

/* mold reports success from a parent process, while its child is still letting go of its memory. */
static void start(const char *image, char *const *arguments, struct run_notes *notes) {
    notes->has_straggler |= strstr(path_basename(image), "mold") != NULL;
}

static void count_mtimes_of_data(struct input_set *set) {
    for (struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (input->kind == INPUT_FILE && !(input->flags & INPUT_IS_PROGRAM) &&
            !strstr(path_basename(input->path), ".so"))
            input->flags |= INPUT_MTIME_COUNTS;
}

/* A Mach-O file names its objects with their mtimes. */
static void count_mtimes(struct input_set *set, const struct finished_run *run) {
    for (size_t i = 0; i < run->result->output_count; i++)
        if (run->output_kinds[i] == OUTPUT_KIND_MACH_O)
            count_mtimes_of_data(set);
}

/* --- Other checkouts. */

/* As a linker names the bytes of a file that it takes for plain data. */
static bool has_root_as_symbol(const void *context, struct span text) {
    const struct roots *roots = context;
    FOR_EACH_RELOCATED(root, *roots) {
        char symbol[PATH_MAX];
        path_format(symbol, "_binary_%s", root->path);
        for (char *c = symbol; *c; c++)
            *c = isalnum((unsigned char)*c) ? *c : '_';
        if (span_contains(text, symbol))
            return true;
    }
    return false;
}

static bool output_has_root(const struct roots *roots, int fd) {
    return file_has(fd, has_root_as_symbol, roots);
}

/* rustc names the objects and libraries of its links itself, and does its own LTO. */
static bool is_run_by_rustc(const struct path_review *review) {
    return tool_set_has(review->set->tools, TOOL_RUSTC);
}

static bool has_temporary_files_in_root(const struct path_review *review) {
    for (const char *entry = NULL; (entry = strings_next(review->query->environment, entry));)
        if (text_after(entry, "TMPDIR="))
            return text_has_either_root(review->relocation,
                                        span_of_text(entry + strlen("TMPDIR=")));
    return false;
}

/* Whether the linker may know a file by a path through a root, wherever that leads. */
static bool links_by_root(const struct path_review *review) {
    /* The run's own objects are in rustc's output directory, or among the temporary files. */
    if (is_run_by_rustc(review) || has_temporary_files_in_root(review))
        return true;
    FOR_EACH_RELOCATED(root, review->relocation->to) {
        if (root_is_name(root))
            return true;
    }
    const struct input_set *set = review->set;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if ((input->flags & INPUT_IS_VIA_ROOT) && input->kind != INPUT_DIRECTORY)
            return true;
    return false;
}

static bool has_fragments(const struct input_set *set) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind != INPUT_FILE)
            continue;
        AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
        AUTO(buffer) struct buffer text = {0};
        if (!marker_scan_head(fd).is_binary &&
            reviewed_file_read(&(struct reviewed_file){input, fd, false}, &text) >= 0 &&
            linker_script_has_fragments(buffer_span(&text)))
            return true;
    }
    return false;
}

static bool leak_in_lto(const struct path_review *review) {
    return path_leak_found(review->cause, "LTO could go by the paths of its files", "", "");
}

static bool leaks_through_command(struct path_review *review) {
    review->links_by_root = links_by_root(review);
    if (!review->links_by_root)
        return false;
    review->has_fragments = has_fragments(review->set);
    return span_contains(review->query->command, "-flto") && leak_in_lto(review);
}

static bool has_dynamic_string(const void *text, const struct section *section) {
    return strcmp(section->name, ".dynstr") == 0 && span_contains(section->bytes, text);
}

/* A linker looks for a library's dependencies along its rpath. A file of the checkout has been
 * searched whole. */
static bool has_old_root_in_rpath(const struct relocation *relocation,
                                  const struct reviewed_file *file) {
    if (!file->is_binary || roots_index_above(&relocation->to, file->input->path) >= 0)
        return false;
    FOR_EACH_RELOCATED(root, relocation->from) {
        if (object_has_section(file->fd, has_dynamic_string, root->path) > 0)
            return true;
    }
    return false;
}

/* LTO names and orders its modules by their paths. */
static bool takes_part_in_lto(const struct input *input, int fd) {
    static const char bitcode[] = "BC\xc0\xde";
    char head[8] = "";
    fd_read_at(fd, 0, head, sizeof(head));
    return strcmp(path_basename(input->path), "lto1") == 0 ||
           memcmp(head, bitcode, strlen(bitcode)) == 0 ||
           (memcmp(head, "!<arch>\n", sizeof(head)) == 0 && !text_after(input->path, "/usr/lib/") &&
            file_has_any_word(fd, WORDS("`\nBC\xc0\xde")));
}

static bool is_blind_script(const struct relocation *relocation, const char *path,
                            struct span text) {
    /* A thin archive names its members from where it is. */
    if (text.size >= SARMAG && memcmp(text.data, "!<thin>\n", SARMAG) == 0 &&
        roots_index_above(&relocation->to, path) >= 0)
        return true;
    /* The sources of a run that also compiles are full of words that look like such paths. */
    bool is_source = c_is_source(path) || text_ends_with(path, ".rs");
    FOR_EACH_RELOCATED(root, relocation->from) {
        if (!is_source && linker_script_may_enter(text, root->path))
            return false;
    }
    return linker_script_is_blind(text);
}

/* A linker takes any text for a script. */
static bool leaks_through_script(const struct path_review *review,
                                 const struct reviewed_file *file) {
    AUTO(buffer) struct buffer text = {0};
    if (review->has_fragments && !is_flag_file(review, file->input->path) &&
        output_kind_by_head(file->fd) == OUTPUT_KIND_TEXT)
        buffer_printf(&text, LINKER_SCRIPT_OPENING);
    if (reviewed_file_read(file, &text) >= 0 &&
        is_blind_script(review->relocation, file->input->path, buffer_span(&text)))
        return false;
    return path_leak_in_text(review, file);
}

static bool leaks_through_file(struct path_review *review, const struct reviewed_file *file) {
    if (!review->links_by_root)
        return false;
    if (!is_run_by_rustc(review) && has_old_root_in_rpath(review->relocation, file))
        return path_leak_found(review->cause, "", file->input->path,
                               " names a checkout by its path");
    if (!is_run_by_rustc(review) && takes_part_in_lto(file->input, file->fd))
        return leak_in_lto(review);
    return !file->is_binary && leaks_through_script(review, file);
}

const struct tool linker_tool = {
    .marks = WORDS("GNU ld %s", "GNU gold (%s)", "lld is a generic driver",
                   "mold: supported targets", "lld-wrapper: "),
    .links = true,
    .command = &linker_command,
    .run.has_large_heap = true,
    .run.start = start,
    .entry.reads_libraries = true,
    .entry.count_mtimes = count_mtimes,
    .entry.catalogs = BINUTILS_CATALOGS,
    .relocation.output_has_root = output_has_root,
    .relocation.leaks_through_command = leaks_through_command,
    .relocation.leaks_through_file = leaks_through_file,
};
