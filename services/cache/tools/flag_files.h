/* Files that give a driver flags or lists without a flag to show for it: spec files, configuration
 * files, and the default lists of sanitizers. They are known by their names, in any run. */
#pragma once

#include "services/cache/tools/path_review.h"

bool is_flag_file(const struct path_review *review, const char *path);

/* As `leaks_through_file` of tool.h. */
bool leaks_through_flag_file(struct path_review *review, const struct reviewed_file *file);
