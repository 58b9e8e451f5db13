/* What a step can learn of a file, or hand on to its outputs, beyond the mode and the content: its
 * owner, its group, and whether it has other names or extended attributes.
 *
 * The user's own ids count as "mine", so that users share entries. An input with
 * INPUT_OWNERSHIP_COUNTS has the summary in the second half of its `status`. */
#pragma once

#include "services/cache/action/input_set.h"

/* Zero if the path is absent. */
uint64_t ownership_of(const char *path);

void ownership_require(struct input *input, uint64_t ownership);
/* True for an input without the flag. */
bool ownership_matches(const struct input *input);

/* But for SELinux's label, which each new file gets by itself. */
bool file_has_attributes(const char *path);
