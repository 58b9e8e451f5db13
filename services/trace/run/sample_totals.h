#pragma once

#include "services/trace/run/tree.h"

/* Completes a profile whose nodes have their own samples and weights. A sample counts once for each
 * function and each edge on its stack, however often they recur there. */
int sample_totals_add_up(struct profile *profile, struct tree_index *index, size_t function_count);
