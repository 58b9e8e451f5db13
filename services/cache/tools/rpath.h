/* The run paths that a link's command asks for, and the way to make them the same in each checkout.
 */
#pragma once

#include "services/cache/tools/command.h"

#define ORIGIN_HINT "; CMAKE_BUILD_RPATH_USE_ORIGIN=ON makes it relative"

enum rpath_kind {
    RPATH_OUTSIDE_ROOTS, /* or there is none */
    RPATH_IN_ROOT,
    /* Each one in a root is CMake's own, into its build tree. ORIGIN_HINT holds for those alone. */
    RPATH_IN_BUILD_TREE,
};

/* `directory` is the working one. */
enum rpath_kind rpath_judge(const struct command *command, const char *directory,
                            const struct roots *roots);
