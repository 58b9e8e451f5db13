/* Lets a stable rustc take -Zself-profile, and changes nothing else.
 *
 * RUSTC_BOOTSTRAP=1 would also admit unstable code, and enter the crate's hash: the outputs would
 * differ, and the incremental cache would be void. But rustc reads that variable once to check its
 * flags, and again for all the rest. So a preloaded getenv gives "1" the first time only. The
 * launcher first makes sure that a rustc still behaves so. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNLOCK_VARIABLE "KILN_UNLOCK"
/* Its values: whether the unlocking library is all of LD_PRELOAD, or only the first there. */
#define UNLOCK_ALONE "alone"
#define UNLOCK_FIRST "first"

static inline char *find_variable(const char *name) {
    size_t length = strlen(name);
    for (char **entry = environ; length > 0 && entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* Whether to answer "1". It then puts the environment back as it was. */
static inline bool unlock_takes(const char *name) {
    const char *mode = strcmp(name, "RUSTC_BOOTSTRAP") == 0 ? find_variable(UNLOCK_VARIABLE) : NULL;
    if (!mode)
        return false;
    const char *others = strchr(find_variable("LD_PRELOAD") ?: "", ':');
    if (others && strcmp(mode, UNLOCK_FIRST) == 0)
        setenv("LD_PRELOAD", others + 1, true);
    else
        unsetenv("LD_PRELOAD");
    unsetenv(UNLOCK_VARIABLE);
    return true;
}
