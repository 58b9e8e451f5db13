/* What gcc's compilers and clang have in common. */
#include "libs/base/cleanup.h"
#include "services/cache/tools/c/line_markers.h"
#include "services/cache/tools/expanded_text.h"
#include "services/cache/tools/tool.h"

/* Without line markers, the assembler knows a preprocessed source only by its temporary name. */
static bool drops_line_markers(const struct finished_run *run) {
    static const char *const flags[] = {"-P", "--no-line-commands", "-Wp,-P"};
    for (struct cursor in = cursor_over(run->command); !cursor_is_done(&in) && !in.failed;) {
        struct span word = cursor_sized(&in);
        for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
            if (span_equal(word, (struct span){flags[i], strlen(flags[i]) + 1}))
                return true;
    }
    return false;
}

const struct tool c_front_end_tool = {
    .compiles = true,
    .entry.reads_c_text = true,
    .entry.may_name_temporary_file = drops_line_markers,
    .relocation.is_rewritten = line_markers_are_in,
    .relocation.rewrite = line_markers_relocate,
    .relocation.expands_up_to_error = true,
    .relocation.may_evade_prefix_map = assembly_may_be_in,
};
