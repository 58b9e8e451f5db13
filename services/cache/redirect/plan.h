/* What becomes of a program that is about to be executed under `kiln build`.
 *
 * Nothing here allocates or takes a lock: it runs between vfork and exec. */
#pragma once

#include "libs/preload/image.h"
#include "libs/preload/list.h"

#define PROGRAM_FLAG "--program"

/* The values of session.h's variables. */
struct redirection {
    const char *directory;
    const char *launcher;
    const char *library;
};

enum plan {
    PLAN_AS_IT_IS,
    /* It would complain of the library, or refuse to start with it. */
    PLAN_WITHOUT_LIBRARY,
    /* As `kiln-cc --program PATH ARGUMENTS...`, without the library. */
    PLAN_REDIRECT,
};

/* Whether the name is surely that of a compiler, a linker or an archiver. */
bool plan_knows_tool(const char *path);

enum plan plan_for(const struct redirection *redirection, const char *path, char *const *argv);
