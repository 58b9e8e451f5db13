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

/* Most of them are ignored only if the access is `trusted`: made by code that is known to put
 * nothing of what it finds into an output. */
bool path_is_ignored(const char *path, enum access access, bool trusted);

bool path_names_output_stream(const char *path);

/* A file of a locale, from which a tool takes only the look of its diagnostics. */
bool path_is_of_locale(const char *path);

/* An ignored path from which a macro or a plugin could make its output. */
bool path_tells_of_machine(const char *path);

/* Whether a program that touches this path is finding out the time. The C library loads the time
 * zone when a compiler expands a time macro, even one that was pasted together from pieces. */
bool path_tells_time(const char *path);
