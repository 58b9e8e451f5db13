/* Paths that tools touch, that differ between hosts or runs, and that change no output. */
#pragma once

#include <stdbool.h>

enum access {
    ACCESS_LOOK = 1 << 0, /* stat, access, readlink */
    ACCESS_READ = 1 << 1,
    ACCESS_LIST = 1 << 2,
    ACCESS_WRITE = 1 << 3,
    ACCESS_TRY_TERMINAL = 1 << 4, /* a non-blocking open for reading and writing */
};

bool path_is_ignored(const char *path, enum access access);

/* An ignored path that rustc has no use for, and from which a macro could make its output. */
bool path_tells_of_machine(const char *path);

/* Whether a program that touches this path is finding out the time. The C library loads the time
 * zone when a compiler expands a time macro, even one that was pasted together from pieces. */
bool path_tells_time(const char *path);
