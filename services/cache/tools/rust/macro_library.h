/* What a library of procedural macros can learn with no call that the observer sees.
 *
 * rustc's linker keeps only the functions that a library uses. So a symbol table that is whole, and
 * lacks a function of the standard library, proves that no macro calls it. A library that has been
 * stripped proves nothing. What cannot be ruled out so is left to the watch (agent/watch.h). */
#pragma once

#include <stdbool.h>

enum macro_ability {
    MACRO_SEES_SPANS = 1 << 0,      /* where a source really is, whatever the prefix maps say */
    MACRO_SEES_ARGUMENTS = 1 << 1,  /* rustc's */
    MACRO_SEES_EXPANSIONS = 1 << 2, /* such as that of env! */
    MACRO_EVADES_WATCH =
        1 << 3, /* it may get at a path by other ways than the standard library's */
};

/* Those that cannot be ruled out. None if the file is no such library. */
unsigned macro_library_abilities(int fd);

/* As `is_guest` of tool.h. */
bool macro_library_is(const char *path, bool *ret_reads_all);

/* The standard library asks for the size of each file that it reads. Other code can get at the rest
 * of that answer only through a function that is in a macro's library only if it is used. */
bool macro_library_can_stat_descriptor(const char *path);
