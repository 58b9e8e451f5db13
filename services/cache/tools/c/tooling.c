#include "services/cache/tools/c/tooling.h"

#include "libs/base/text.h"
#include "services/cache/tools/c/sources.h"

void tooling_find_source(struct command *command) {
    for (char *const *at = NULL; !command->source && (at = command_next_operand(command, at));)
        if (c_is_source(*at))
            command->source = *at;
}

/* clang looks for these in its cache of implicit modules, which goes by mtimes and by the clock. */
static bool is_of_module_cache(const char *path) {
    return text_matches_any(path_basename(path), WORDS("modules.timestamp", "modules.idx"));
}

enum reason tooling_refuse_entry(const struct input_set *set, const struct result *result,
                                 const struct span *streams) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (is_of_module_cache(input->path))
            return REASON_IMPLICIT_MODULES;
    /* The static analyzer shows its progress with the time that each function took. */
    return streams_have_any(streams, WORDS(LLVM_TIMING_WORDS, "ANALYZE (")) ? REASON_SELF_PROFILE
                                                                            : REASON_NONE;
}
