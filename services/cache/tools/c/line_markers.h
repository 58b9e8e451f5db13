/* The output of -E as the preprocessor would have written it in another checkout.
 *
 * A line marker, such as `# 1 "/root/a.h" 1`, holds a path as it was opened, whatever the prefix
 * maps say. Nothing else in that text is laid out by a path. So a root may be replaced, given that:
 *
 * 1. it stands only at the start of the markers' paths;
 * 2. it has no character that a preprocessor escapes;
 * 3. the source does nothing with the path, which its expansion has to prove;
 * 4. no #line names either checkout outright. The stored text would then hold the new root, or the
 *    expansion the old one. */
#pragma once

#include "services/cache/action/relocation.h"
#include "services/cache/tools/table.h"

/* Whether an output of a run of these tools starts with a marker. */
bool line_markers_are_in(tool_set tools, int fd);

/* Returns false if conditions 1, 2 or 4 do not hold. */
bool line_markers_relocate(const struct relocation *relocation, struct span text,
                           struct buffer *out);

/* For the rest of condition 4. */
bool line_markers_name_old_root(const struct relocation *relocation, struct span expansion);
