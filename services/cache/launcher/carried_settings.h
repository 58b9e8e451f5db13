/* The settings for a bucket, which are AWS's variables, in the form of Kiln's own. So they reach
 * the daemon from a step that lists its variables, and from a build that clears them. */
#pragma once

#include "libs/base/buffer.h"

/* Appends NAME=VALUE strings that each end in NUL; none unless KILN_REMOTE is a bucket. */
void carried_settings_list(struct buffer *out);

/* Makes them added settings (added_settings.h). */
void carried_settings_add(void);
