/* Takes ccache or sccache out of a command, so that a project that still names one has one cache.
 *
 * The other cache is passed over if all of this holds:
 *
 * 1. It only wraps a compiler that Kiln knows: as `ccache gcc ...`, or as a link named gcc.
 * 2. It is the program itself. A script of that name may do anything.
 * 3. None of its settings can change which compiler runs, or what that makes
 *    (other_cache_settings.h).
 * 4. KILN_DISABLE is not set.
 *
 * One that stays, or that was started before the launcher, is a matter for outer_cache.h. */
#pragma once

#include <stdbool.h>

/* Moves `program` and `argv` on to the compiler, past each cache that can be passed over.
 * `is_redirected` tells that the build asked for `program` itself, and not for the launcher. A
 * cache that stays is then executed, and this does not return. */
void other_cache_pass_over(const char **program, char ***argv, bool is_redirected);

/* Whether a link with a compiler's name leads to a cache that must not be passed over. */
bool other_cache_link_stays(const char *link, char *const *argv);

/* Whether ccache or sccache is the launcher's parent. */
bool other_cache_is_parent(void);

/* Whether that parent is a ccache that may be passed over, as in `ccache kiln-cc gcc`. It starts
 * with a run of the preprocessor. If that fails, it keeps nothing, and becomes the command that it
 * was given, which then comes to the launcher as if there were no ccache. */
bool other_cache_parent_steps_aside(void);
