#include "services/cache/tools/c/epoch.h"

#include <string.h>

#include "services/cache/tools/file_formats.h"
#include "services/cache/tools/variables.h"

/* The observer makes TZ an input when a compiler turns the epoch into a date. */
static bool has_told_time(const struct input_set *set) {
    for (uint32_t i = 0; i < set->variable_count; i++)
        if (strcmp(set->variables[i].name, "TZ") == 0)
            return true;
    return false;
}

bool epoch_is_unused(const char *name, const struct input_set *set,
                     const struct finished_run *run) {
    if (strcmp(name, EPOCH_VARIABLE) != 0 || has_told_time(set) || !run->has_blind_flags ||
        tool_set_has(set->tools, TOOL_RUSTC) || tool_set_has(set->tools, TOOL_CC1))
        return false;
    for (size_t i = 0; i < run->result->output_count; i++)
        if (run->output_kinds[i] == OUTPUT_KIND_CLANG_AST)
            return false;
    /* -v shows it among the front end's arguments. */
    return !span_contains(run->streams[1], "-cc1");
}
