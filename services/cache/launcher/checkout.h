/* Finds the roots (root.h) of the checkout that a command belongs to. A poor choice costs hits in
 * other checkouts, and nothing else. */
#pragma once

#include <limits.h>

#include "services/cache/action/root.h"
#include "services/cache/tools/command.h"

struct checkout {
    char source[PATH_MAX]; /* the command's, absolute; or empty */
    char output[PATH_MAX];
    struct roots roots; /* points into `paths` */
    char paths[MAX_ROOTS][PATH_MAX];
    struct homes homes;
};

/* Fills in `source` and `output`. */
void checkout_find_files(const struct command *command, struct checkout *ret);
/* Then the roots. `directory` is the working one. With `program`, the tool's path, they include
 * the tool's homes; it is NULL for a command that is not remapped. */
void checkout_find_roots(const struct command *command, const char *program, const char *directory,
                         struct checkout *checkout);

/* `argv` with flags that give the roots fixed names in the outputs, or NULL. The command's own maps
 * prevail. */
char **checkout_remap(const struct checkout *checkout, const struct command *command, char **argv,
                      struct arena *arena);
