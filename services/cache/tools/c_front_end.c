/* What gcc's compilers and clang have in common. */
#include "services/cache/tools/c/line_markers.h"
#include "services/cache/tools/tool.h"

const struct tool c_front_end_tool = {
    .compiles = true,
    .entry.reads_c_text = true,
    .relocation.is_rewritten = line_markers_are_in,
    .relocation.rewrite = line_markers_relocate,
    .relocation.expands_up_to_error = true,
};
