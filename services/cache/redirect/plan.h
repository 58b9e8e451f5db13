/* What becomes of a program that is about to be executed under `kiln build`.
 *
 * Nothing here allocates or takes a lock: it runs between vfork and exec. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#define PROGRAM_FLAG "--program"
#define PRELOAD_PREFIX "LD_PRELOAD="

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

/* Gives the file that execvp would run, in PATH_MAX bytes, or returns false. */
bool plan_search_path(const char *name, char *ret);

enum plan plan_for(const struct redirection *redirection, const char *path, char *const *argv);

/* Takes `library` out of an entry LD_PRELOAD=..., in place. Returns false if it was all of it. */
bool plan_remove_library(char *entry, const char *library);
