/* The labels of a build's run. Both functions append records for its log. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/flags.h"

/* The user's, which are KEY=VALUE or KEY, and the label "build". */
int labels_put_given(struct buffer *out, const struct flag_list *texts, struct error *err);

/* Its commit, its branch, its CI job and its host. It runs git. */
void labels_put_found(struct buffer *out);
