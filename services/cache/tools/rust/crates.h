/* Which names count in a directory that rustc searches for crates.
 *
 * rustc lists such a directory while its siblings write there, but uses only the files of the
 * crates that it looks for. A filter is a run of items that each end in a slash: the start of such
 * a file's name, or "!" and the name of one of the run's own outputs. */
#pragma once

#include <stdbool.h>

#include "libs/base/buffer.h"

/* lib*.rlib, lib*.rmeta or lib*.so. */
bool crate_is_file_name(const char *name);

/* Admits the other files of the crate that has a file of this name. Indirect dependencies are
 * looked for by their whole stem, hash and all: `is_indirect`. */
void crate_filter_add(struct buffer *filter, const char *name, bool is_indirect);
void crate_filter_exclude(struct buffer *filter, const char *name);

/* An .rlib with an .rmeta beside it never counts: rustc opens it if it needs it, and under cargo's
 * pipelining it may or may not be there yet. */
bool crate_filter_admits(const char *filter, int dir_fd, const char *name);
