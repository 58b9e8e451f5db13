/* Sorts the paths of a finished run into inputs and outputs. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/common/reason.h"
#include "services/cache/observer/path_tree.h"

struct summary_options {
    const struct path_node *source; /* may be NULL */
    unsigned conditions;
};

/* Appends an input set and a result, or returns why the run cannot be told that way. */
enum reason summary_encode(struct path_tree *tree, const struct summary_options *options,
                           struct buffer *out);
