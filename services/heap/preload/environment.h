/* The variables by which a profile follows exec.
 *
 * None of this uses the C library's functions for the environment: a shell has its own, which are
 * not ready when a constructor runs. The library's `getenv` is its own too. */
#pragma once

#include <stddef.h>

#include "libs/heap_ledger/sampling.h"

enum {
    MAX_OWN_VARIABLES = HEAP_SAMPLING_VARIABLE_COUNT + 4,
};

/* After a change of the settings. */
void environment_prepare(void);

/* Appends to the list of `*count` entries what a program needs to join the profile, unless the list
 * names a session. It has room for MAX_OWN_VARIABLES more. */
void environment_add_own(char **entries, size_t *count);

/* These two are for a constructor. The first lets `system` and `popen` join the profile. */
void environment_publish(void);
void environment_hide(void);

/* The value of the last entry that starts with `prefix`, or NULL. Accepts NULL entries. */
const char *environment_find(char *const *entries, const char *prefix);
