/* What a program may do with the mtimes that stat gives it.
 *
 * The user has declared that a step does not depend on the time. But make, or a script that skips
 * its work when a stamp file is the newer, depends on the order of two files' times, and few would
 * think of that. So a program is taken to compare them unless it is known not to. */
#pragma once

#include <sys/types.h>

#include "libs/base/vector.h"

enum time_use {
    TIME_USE_NONE = 1,
    TIME_USE_BY_OPERATOR, /* a shell, under -nt or -ot */
    TIME_USE_BY_SCRIPT,   /* see tools/configurers.h */
    TIME_USE_POSSIBLE,
    TIME_USE_CERTAIN, /* such as make */
    /* It writes the times down: of the files that it examines, or of those that it opens too. */
    TIME_USE_EXACT,
    TIME_USE_EXACT_OF_ALL,
};

/* What is known of each executable so far. Zero is nothing. */
struct time_uses {
    VECTOR(struct known_image {
        char *path;
        enum time_use use;
    }) images;
};

/* Of the program that the process runs. */
enum time_use time_use_of(struct time_uses *uses, pid_t pid);

/* Whether the shell may be in such a comparison just now. */
bool time_use_has_operator(pid_t pid);
