/* Sorts the paths of a finished run into inputs and outputs. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/action/input_set.h"
#include "services/cache/action/reason.h"
#include "services/cache/observer/path_tree.h"

struct summary_options {
    const struct path_node *source;  /* may be NULL */
    const struct path_node *depfile; /* may be NULL */
    struct input_set set;            /* all but its inputs and roots */
    uint8_t exit_status;
    bool is_toolchain_only;
};

/* Appends an input set and a result. Or returns why the run cannot be told that way, and gives the
 * path that is to blame, if there is one. */
enum reason summary_encode(struct path_tree *tree, const struct summary_options *options,
                           struct buffer *out, const char **ret_culprit);
