/* The labels of a build's run. The first two functions append records for its log. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/flags.h"

/* The user's, which are KEY=VALUE or KEY, and the label "build". */
int labels_put_given(struct buffer *out, const struct flag_list *texts, struct error *err);

/* Its commit, its branch, its CI job and its host. It runs git. */
void labels_put_found(struct buffer *out);

/* `branch` is the checkout's. If that is empty, it gives the one that the CI system names, or "".
 */
const char *labels_choose_branch(const char *branch);
/* Gives what git prints, or nothing if it fails. */
void git_ask(char *const *arguments, struct buffer *ret);
