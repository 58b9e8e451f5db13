#include "services/cache/redirect/plan.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/common/program.h"

/* A project's own `tiny-cc` or `make.ld` is none, so short names need a target before them. */
bool plan_knows_tool(const char *path) {
    static const char *const clear_words[] = {"gcc", "g++", "clang", "rustc", "clippy-driver"};
    static const char *const clear_starts[] = {"cc*",     "c++*",  "ld*",    "lld*", "ar*",
                                               "ranlib*", "mold*", "llvm-*", NULL};
    enum program program = program_of(path);
    if (program == PROGRAM_FOREIGN || program == PROGRAM_GCC_COMPILER ||
        program == PROGRAM_RUSTUP || program == PROGRAM_HELPER)
        return false;
    const char *name = path_basename(path);
    for (size_t i = 0; i < ARRAY_SIZE(clear_words); i++)
        if (strstr(name, clear_words[i]))
            return true;
    const char *dash = strchr(name, '-');
    return (dash && strchr(dash + 1, '-')) ||
           (text_matches_any(name, clear_starts) &&
            (text_after(name, "llvm-") || !dash || (dash[1] >= '0' && dash[1] <= '9')));
}

enum plan plan_for(const struct redirection *redirection, const char *path, char *const *argv) {
    if (!image_is_executable(path))
        return PLAN_AS_IT_IS;
    /* The build has ended, or this is another user or another root directory. */
    if (access(redirection->directory, W_OK) < 0 || access(redirection->library, R_OK) < 0)
        return PLAN_WITHOUT_LIBRARY;
    if (argv && *argv && plan_knows_tool(path) && program_of(*argv) == program_of(path) &&
        image_is_executable(redirection->launcher))
        return PLAN_REDIRECT;
    return image_bears_library(image_kind_of(path)) ? PLAN_AS_IT_IS : PLAN_WITHOUT_LIBRARY;
}
