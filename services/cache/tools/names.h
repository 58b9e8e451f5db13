/* The tools of table.h, by the names of their programs. A name proves nothing: see identity.h.
 *
 * The library of `kiln build` uses this too, so it needs no C library and no struct tool. */
#pragma once

#include "services/cache/tools/table.h"

/* TOOL_NONE for a program that is in no row. */
enum tool_id tool_id_named(const char *path);

/* Whether it is gcc or clang, which may go by each other's names. */
bool tool_name_is_c_driver(const char *path);

/* Whether the two could be names of one program. */
bool tool_names_agree(const char *a, const char *b);

/* Whether `kiln build` hands a program of this name to the launcher. */
bool tool_name_is_redirected(const char *path);
