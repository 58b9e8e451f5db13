/* What gcc's compilers and clang have in common. */
#include "services/cache/tools/tool.h"

const struct tool c_front_end_tool = {
    .compiles = true,
    .entry.reads_c_text = true,
};
