/* Whether a root's path could have decided a run's results, which then must stay in their checkout.
 *
 * A path gets to a tool in four ways, and an entry is relocated only if each is accounted for:
 *
 * 1. By the command. Every flag must be known to be blind to paths (tools/root_uses.h).
 * 2. By a variable. It must be a list of directories to search, or show in an expansion.
 * 3. By the text of a source. What that does with it is for expansion_check.h to prove.
 * 4. By another file that steers the tool: a linker script, a spec file, a list for a sanitizer or
 *    a library of macros. The tools of the run judge each by its role (tools/tool.h).
 *
 * What is left is the path copied whole. A search finds that in an output whose format is known to
 * keep strings as they are, and in depfiles and diagnostics it is replaced.
 *
 * Each function returns true, and sets `cause`, if it finds a leak. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/checkouts/relocate.h"
#include "services/cache/tools/path_review.h"

/* By its flags, its programs, and the ways in which it got at its files. */
bool path_leaks_in_run(const struct relocation *relocation, const struct input_set *set,
                       const struct search *search, struct cause *cause);

/* By its variables and the text of its inputs. */
bool path_leaks_in_inputs(struct path_review *review);

/* Whether a tool replaces the roots in this output, as is done in a depfile. */
bool output_is_rewritten(const struct input_set *set, int fd);

/* By an output that is neither such a one nor a depfile. `fd` is the stored file, and `directory`
 * the command's in the new checkout. */
bool path_leaks_in_output(const struct relocation *relocation, const struct input_set *set,
                          const char *directory, const struct output *output, int fd,
                          struct cause *cause);

/* By diagnostics that a replacement of the roots would not put right. */
bool path_leaks_in_diagnostics(const struct relocation *relocation,
                               const struct input_set *relocated, const struct search *search,
                               struct span text, struct cause *cause);
