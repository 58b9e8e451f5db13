#include "libs/base/text.h"
#include "services/cache/action/elf.h"
#include "services/cache/tools/c/command.h"
#include "services/cache/tools/c/time_trace.h"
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
        if (is_pch(run->result->outputs[i].path, run->output_kinds[i] == OUTPUT_KIND_CLANG_AST))
            return true;
    return span_contains(run->command, "-gmodules") && span_contains(run->command, "-header");
}

static bool uses_pch(const struct input_set *set, const struct finished_run *run) {
    for (uint32_t i = 0; i < set->count; i++)
        if (set->inputs[i].kind == INPUT_FILE &&
            is_pch(set->inputs[i].path, run->input_markers[i] & MARKER_CLANG_AST))
            return true;
    return span_contains(run->command, "-include-pch");
}

/* A PCH holds the mtimes of its sources, and clang checks them at each use. A module holds none. */
static void count_mtimes(struct input_set *set, const struct finished_run *run) {
    bool makes = makes_pch(run);
    if (!makes && !uses_pch(set, run))
        return;
    for (uint32_t i = 0; i < set->count; i++) {
        struct input *input = &set->inputs[i];
        bool is_in_pch = (makes || i != set->source) &&
                         !(run->input_markers[i] & MARKER_CLANG_AST) && !is_pch(input->path, false);
        if (is_in_pch && (input->kind == INPUT_PROBED || input->kind == INPUT_FILE))
            input->flags |= INPUT_MTIME_COUNTS;
    }
}

/* --- Other checkouts. */

/* An anonymous namespace under Microsoft's ABI, and a region of OpenMP's for a device. */
static bool output_has_hash_of_path(const char *name, int fd) {
    return file_has_any_word(fd, WORDS("?A0x", "__omp_offloading_"));
}

static bool is_debug_section(void *context, int fd, const char *name, const Elf64_Shdr *section) {
    return strcmp(name, ".debug_line") == 0;
}

/* clang cuts a file's path in two where it parts from the working directory. */
static bool output_hides_root(const struct root *root, const char *directory, const char *name,
                              int fd) {
    return (root->uses & ROOT_IN_SOURCE_PATH) && !(root->uses & ROOT_DEBUG_MAPPED) &&
           elf_find_section(fd, is_debug_section, NULL) > 0;
}

const struct tool clang_tool = {
    .marks = WORDS("5clang6driver6Driver", "clang LLVM compiler"),
    .command = &c_driver_command,
    .profile = &time_trace_profile,
    .run.agent = AGENT_COMPILER,
    .run.counts_by_name = true,
    .run.has_preprocessor = true,
    .run.skips_empty_files = true,
    .run.self_profile_variable = "CC_PRINT_PROC_STAT",
    .run.finish = finish,
    .entry.count_mtimes = count_mtimes,
    .relocation.wraps_diagnostics =
        "clang breaks its diagnostics into lines by the length of its path",
    .relocation.output_has_hash_of_path = output_has_hash_of_path,
    .relocation.output_hides_root = output_hides_root,
};
