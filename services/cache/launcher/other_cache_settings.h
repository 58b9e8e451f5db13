/* Whether ccache or sccache, as it is set up, gives what the bare compiler gives.
 *
 * Some of ccache's settings choose the compiler (compiler, path), put a program before it
 * (prefix_command), or change its arguments (base_dir). Each release adds settings, so the harmless
 * ones are listed: one that the list lacks leaves ccache in place, and changes nothing.
 *
 * Versions differ in which files they read, and in which of them prevails. So a setting counts
 * wherever any version could find it, even if another overrides it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `program` is ccache's real path, and `words` are the KEY=VALUE words of its command. */
bool ccache_settings_are_harmless(const char *program, char *const *words, size_t count);

/* sccache changes no command, but it may send compiles to other machines. */
bool sccache_settings_are_harmless(void);
