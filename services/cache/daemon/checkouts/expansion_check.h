/* Proves that a source does nothing with the path of its checkout.
 *
 * No search of the sources can: macros paste __FILE__ or an absolute path together from pieces, and
 * the compiler then measures the string, or folds it into instructions. But every such use shows in
 * the expansion. So before an entry is first relocated:
 *
 * 1. The launcher expands the command in the new checkout, under observation.
 * 2. That run must not have looked into the old checkout. Else the source names it outright, and
 *    the entry's inputs should not have been relocated.
 * 3. It must have read each of the checkout's texts that the compile read. Else a later stage, such
 *    as the assembler, opens files by itself.
 * 4. The text must hold neither the new root, nor a builtin that yields a path after macros have
 *    been expanded.
 * 5. No procedural macro may have got hold of a root's path (tools/watch.h).
 *
 * The text does not show all. The assembler has includes and macros of its own, and under a pragma
 * for the target or the optimizer gcc may take other branches than its preprocessor does alone. For
 * such a source the launcher also makes a trial compile, and steps 2 and 3 judge that run. The
 * assembler has no __FILE__, so step 4 covers it. A hidden branch can use __FILE__, so unless a
 * prefix map hides the root, the trial is one that fails if it does.
 *
 * Both checkouts have the same files and flags, so what holds for the new one held for the old, and
 * holds for any third: the new entry keeps the proof (ROOT_PROVEN). Cold builds and ordinary hits
 * pay nothing, and neither do compiles that name all of their files by relative paths. */
#pragma once

#include "services/cache/action/expansion.h"
#include "services/cache/action/protocol.h"
#include "services/cache/tools/path_review.h"

bool expansion_is_needed(const struct path_review *review, const struct result *result);

/* Returns true, and notes the proof in `roots`, which are the reviewed set's; or sets the cause.
 * The expander must give only expansions since which the set has matched, and may set the cause if
 * it gives none. */
bool expansion_proves_no_leak(struct expander *expander, struct path_review *review,
                              struct roots *roots);
