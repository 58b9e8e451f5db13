/* What the libraries that glibc's loader opens mean for a run.
 *
 * Those that a program needs at its start are part of it. One that is preloaded, or opened later,
 * is a plugin, unless it is a standard one or is needed by such. No agent watches a plugin, so it
 * is judged by the functions that it imports. */
#pragma once

#include "libs/base/buffer.h"

/* Zero is none yet; AUTO(libraries) releases it. Each list is of names that end in a slash. */
struct libraries {
    struct buffer sought;    /* by the loader, so perhaps in ld.so.cache */
    struct buffer standard;  /* needed by standard plugins */
    struct buffer preloaded; /* by any program of the run */
};

void libraries_cleanup(struct libraries *libraries);

void libraries_add_sought(struct libraries *libraries, const char *path);

/* `list` is as in LD_PRELOAD. */
void libraries_add_preloaded(struct libraries *libraries, struct span list);

/* `path` is as the loader names the library, and `file` is where that leads. */
bool libraries_is_plugin(struct libraries *libraries, const char *path, const char *file,
                         bool is_late);

/* Whether its code can ask for the time, for chance, or for the status of a file. */
bool library_is_inquisitive(const char *file);

/* Whether a program or a library other than the C library can get at the result of a stat or a
 * sysinfo. The C library makes those calls for itself too, in fopen and qsort. */
bool library_can_ask(const char *file);
