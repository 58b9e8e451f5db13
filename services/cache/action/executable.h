/* The program that the launcher stands in for. */
#pragma once

#include <limits.h>

#include "libs/base/buffer.h"

struct executable {
    char **argv;
    char path[PATH_MAX]; /* empty if it is not on PATH */
    /* The first link that was passed over, which is what a shell would have run; or empty. */
    char stand_in[PATH_MAX];
    struct span hidden_variables; /* names that it is not to see, each with its NUL */
};

/* Finds `name` as a shell would, but passes over links to the launcher and to other caches. */
void executable_find(const char *name, char **argv, struct executable *ret);

/* Takes its hidden variables out of this process's environment. */
void executable_hide_variables(const struct executable *tool);

/* Does that, and becomes the tool, or exits as a shell does when it cannot. */
_Noreturn void executable_exec(const struct executable *tool);
