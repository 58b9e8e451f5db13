#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/c/command.h"
#include "services/cache/tools/c/epoch.h"
#include "services/cache/tools/c/time_trace.h"
#include "services/cache/tools/formats/clang_ast.h"
#include "services/cache/tools/formats/object.h"
#include "services/cache/tools/markers.h"
#include "services/cache/tools/tool.h"

/* clang is its own front end, unless it has only driven a link. */
static tool_set finish(tool_set tools, bool has_source, bool has_other_program) {
    bool only_links = tool_set_has(tools, TOOL_LINKER) && !has_other_program &&
                      (!has_source || tool_set_has(tools, TOOL_RUSTC));
    return only_links ? 0 : TOOL_BIT(TOOL_C_FRONT_END);
}

/* --- Precompiled headers. */

/* Under -gmodules a PCH and a module are both ELF files, and only the name tells. */
static bool is_pch(const char *path, bool is_ast) {
    return text_ends_with(path, ".pch") || text_ends_with(path, ".gch") || strstr(path, ".gch/") ||
           (is_ast && !text_ends_with(path, ".pcm"));
}

static bool makes_pch(const struct finished_run *run) {
    for (size_t i = 0; i < run->result->output_count; i++)
        if (is_pch(run->result->outputs[i].path, run->output_kinds[i] == OUTPUT_KIND_AST))
            return true;
    return span_contains(run->command, "-gmodules") && span_contains(run->command, "-header");
}

static bool uses_pch(const struct input_set *set, const struct finished_run *run) {
    for (uint32_t i = 0; i < set->count; i++)
        if (set->inputs[i].kind == INPUT_FILE &&
            is_pch(set->inputs[i].path, run->input_markers[i] & MARKER_AST))
            return true;
    return span_contains(run->command, "-include-pch");
}

/* Under -gmodules a PCH is a section of an object, and may have any name. */
static bool has_wrapped_ast(const struct input_set *set, const struct finished_run *run) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind != INPUT_FILE || (input->flags & INPUT_IS_PROGRAM))
            continue;
        AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
        if (fd < 0 || !stamp_is_of(&input->stamp, fd) ||
            (output_kind_by_head(fd) != OUTPUT_KIND_TEXT &&
             object_has_section_named(fd, WORDS("__clangast", "clangast")) > 0))
            return true;
    }
    return span_contains(run->command, "-gmodules");
}

static bool lacks_timestamps(int fd) {
    AUTO(memory) char *head = malloc(CLANG_AST_HEAD_BYTES);
    ssize_t size = head ? pread(fd, head, CLANG_AST_HEAD_BYTES, 0) : -1;
    return size > 0 && clang_ast_lacks_timestamps((struct span){head, (size_t)size});
}

/* Whether the run made or read a PCH, and each of them says that it has no mtimes. The command
 * cannot tell: -fno-pch-timestamp counts where a PCH is made, and not where it is used. */
static bool ignores_mtimes(const struct input_set *set, const struct finished_run *run) {
    size_t count = 0;
    for (size_t i = 0; i < run->result->output_count; i++) {
        const struct output *output = &run->result->outputs[i];
        if (!is_pch(output->path, run->output_kinds[i] == OUTPUT_KIND_AST))
            continue;
        AUTO(fd) int fd = run->open_output(run->context, output);
        if (!lacks_timestamps(fd))
            return false;
        count++;
    }
    for (uint32_t i = 0; i < set->count; i++) {
        const struct input *input = &set->inputs[i];
        if (input->kind != INPUT_FILE || !is_pch(input->path, run->input_markers[i] & MARKER_AST))
            continue;
        AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
        if (!lacks_timestamps(fd) || !stamp_is_of(&input->stamp, fd))
            return false;
        count++;
    }
    return count > 0 && !has_wrapped_ast(set, run);
}

/* A PCH holds the mtimes of its sources, and clang checks them at each use. A module holds none. */
static void count_mtimes(struct input_set *set, const struct finished_run *run) {
    bool makes = makes_pch(run);
    if ((!makes && !uses_pch(set, run)) || ignores_mtimes(set, run))
        return;
    for (uint32_t i = 0; i < set->count; i++) {
        struct input *input = &set->inputs[i];
        bool is_in_pch = (makes || i != set->source) && !(run->input_markers[i] & MARKER_AST) &&
                         !is_pch(input->path, false);
        if (is_in_pch && (input->kind == INPUT_PROBED || input->kind == INPUT_FILE))
            input->flags |= INPUT_MTIME_COUNTS;
    }
}

/* --- Other checkouts. */

/* Two question marks, and 32 hexadecimal digits between at signs. */
static bool has_digest_for_name(const void *unused, struct span text) {
    enum {
        START_BYTES = 3,
        DIGIT_COUNT = 32
    };
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), "?\?@", START_BYTES));) {
        at += START_BYTES;
        if (end - at > DIGIT_COUNT && at[DIGIT_COUNT] == '@')
            return true;
    }
    return false;
}

/* An anonymous namespace under Microsoft's ABI; the digest that stands for a very long name there,
 * which may have held one; and code for a device, of OpenMP's or HIP's. */
static bool output_has_hash_of_path(const char *name, int fd) {
    return file_has_any_word(fd, WORDS("?A0x", "__omp_offloading_", "__hip_cuid_")) ||
           file_has(fd, has_digest_for_name, NULL);
}

static bool has_line_table(int fd) {
    if (output_kind_by_head(fd) == OUTPUT_KIND_TEXT)
        return file_has_any_word(fd, WORDS(".debug_line", "__debug_line", "\t.loc\t"));
    return object_has_section_named(fd, WORDS(".debug_line*", "__debug_line*")) > 0;
}

/* clang cuts a file's path in two where it parts from the working directory. */
static bool output_hides_root(const struct root *root, const char *directory, const char *name,
                              int fd) {
    return (root->uses & ROOT_IN_SOURCE_PATH) && !(root->uses & ROOT_DEBUG_MAPPED) &&
           has_line_table(fd);
}

/* clang names a lambda or an unnamed type by its file. An assertion only passes such a name on. */
static bool may_name_a_type(const struct path_review *review, const struct reviewed_file *file) {
    return !file->is_binary && path_review_has_absolute_source(review) &&
           !text_ends_with(file->input->path, "/include/assert.h") &&
           file_has_any_word(file->fd,
                             WORDS("__PRETTY_FUNCTION__", "__FUNCSIG__", "__FUNCDNAME__",
                                   "__builtin_FUNC", "source_location", "__builtin_dump_struct"));
}

const struct tool clang_tool = {
    .marks = WORDS("5clang6driver6Driver", "clang LLVM compiler"),
    .command = &clang_driver_command,
    .profile = &time_trace_profile,
    .run.agent = AGENT_COMPILER,
    .run.counts_by_name = true,
    .run.has_preprocessor = true,
    .run.has_large_heap = true,
    .run.loads_zone_for_epoch = true,
    .run.skips_empty_files = true,
    .run.self_profile_variable = "CC_PRINT_PROC_STAT",
    .run.finish = finish,
    .entry.count_mtimes = count_mtimes,
    .entry.catalogs = NO_CATALOGS,
    .entry.ignores_variable = epoch_is_unused,
    .relocation.wraps_diagnostics =
        "clang breaks its diagnostics into lines by the length of its path",
    .relocation.output_has_hash_of_path = output_has_hash_of_path,
    .relocation.output_hides_root = output_hides_root,
    .relocation.may_evade_prefix_map = may_name_a_type,
};
