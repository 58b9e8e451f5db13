/* Whether a run is bound to its checkout: whether a root's path could have decided its results.
 *
 * A path gets to a tool in four ways, and an entry moves only if each is accounted for:
 *
 * 1. By the command. Every flag must be known to be blind to paths (blind_flags.h).
 * 2. By a variable. It must be a list of directories to search, or have gone to rustc's env!.
 * 3. By the text of a source. What that does with it is for expansion_check.h to prove.
 * 4. By another file that steers the tool: a linker script, a spec file, a list for a sanitizer or
 *    a library of macros. Each is judged by its role (path_leaks_in_inputs.c).
 *
 * What is left is the path copied whole. A search finds that in an output whose format is known to
 * keep strings as they are, and in depfiles and diagnostics it is replaced.
 *
 * Each function returns true, and sets `cause`, if it finds a tie. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/checkouts/relocate.h"

#define REMAP_HINT "; KILN_REMAP=1 hides it"

/* By its flags, its programs, and the ways in which it got at its files. */
bool binding_in_run(const struct move *move, const struct input_set *set,
                    const struct search *search, struct cause *cause);

/* By its variables and the text of its inputs. `moved` is the set in the new checkout, which has
 * just matched. Sets `needs_watch` if only an expansion can show what a procedural macro asks for.
 */
bool binding_in_inputs(const struct move *move, const struct input_set *moved,
                       const struct query *query, bool *needs_watch, struct cause *cause);

/* By an output other than a depfile. `fd` is the stored file, and `directory` the command's in the
 * new checkout. */
bool binding_in_output(const struct move *move, const struct input_set *set, const char *directory,
                       const struct output *output, int fd, struct cause *cause);

/* By diagnostics that a replacement of the roots would not put right. */
bool binding_in_diagnostics(const struct move *move, const struct input_set *moved,
                            const struct search *search, struct span text, struct cause *cause);

/* For those who look for ties: sets the cause, and returns true. */
bool binding_explain(struct cause *cause, const char *before, const char *subject,
                     const char *after);

/* Calls `has` on overlapping windows of a file. A file that cannot be read has it. */
bool binding_file_has(int fd, bool (*has)(const void *context, struct span text),
                      const void *context);
