#include "services/cache/tools/failure.h"

#include <errno.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

static const char *const troubles[] = {
    "ut of memory",
    "memory exhausted",
    "memory allocation",
    "llocation failed",
    "bad_alloc",
    "LLVM ERROR",
    "internal compiler error",
    "nternal error",
    "PLEASE submit",
    "lease report this bug",
    "Unknown error",
    "short write",
    /* mold catches SIGBUS, and guesses. */
    "Disk full",
};

static bool tells_of_trouble(struct span text) {
    for (size_t i = 0; i < ARRAY_SIZE(troubles); i++)
        if (span_contains(text, troubles[i]))
            return true;
    for (int code = 1; code <= EHWPOISON; code++)
        if (code != ENOENT && span_contains(text, strerror(code)))
            return true;
    return false;
}

bool failure_is_verdict(const struct input_set *set, const struct span *streams) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (input->kind == INPUT_FILE && text_ends_with(input->path, ".mo"))
            return false;
    return streams[0].size + streams[1].size > 0 && !tells_of_trouble(streams[0]) &&
           !tells_of_trouble(streams[1]);
}
