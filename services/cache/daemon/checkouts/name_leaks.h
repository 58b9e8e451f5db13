/* What an entry must show, beyond path_leaks.h, to serve a command with other temporary names.
 *
 * A root is known by its place at the start of a path, but a name is replaced wherever it stands.
 * So it may stand only where the command has put it: in the paths of the outputs, and in those of
 * the objects of a link.
 *
 * Each function returns true, and sets the cause, if it finds a leak. */
#pragma once

#include "services/cache/action/result.h"
#include "services/cache/tools/path_review.h"

/* `set` and `result` are the entry's own, from before the relocation. */
bool name_leaks_in_entry(const struct relocation *relocation, const struct input_set *set,
                         const struct result *result, struct cause *cause);
bool name_leaks_in_inputs(const struct path_review *review);
bool name_leaks_in_diagnostics(const struct relocation *relocation, const struct input_set *set,
                               const struct query *query, struct span text, struct cause *cause);
