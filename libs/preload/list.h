/* The list of libraries in LD_PRELOAD or LD_AUDIT, which colons or spaces separate. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define PRELOAD_PREFIX "LD_PRELOAD="
#define AUDIT_PREFIX "LD_AUDIT="

/* The list has no way to quote. */
static inline bool preload_list_can_hold(const char *path) {
    return !strpbrk(path, " :$");
}

bool preload_list_has(const char *list, const char *library);

/* Takes `library` out of an entry NAME=LIST, in place. Returns false if it was all of it. */
bool preload_list_remove(char *entry, const char *library);
