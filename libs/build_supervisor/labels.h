/* What a build is labelled with by itself: its commit, its branch and its CI job. */
#pragma once

#include "libs/base/buffer.h"

/* Appends records for a build's log. It runs git. */
void labels_put_found(struct buffer *out);
