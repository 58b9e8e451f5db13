/* The daemon hashes a file after the run, and must know that the run has read those bytes. An equal
 * stamp shows that if the file is armed before the read (action/stamp.h). Else it is hashed then
 * as well. */
#pragma once

#include "services/cache/observer/path_tree.h"
#include "services/cache/observer/recorder.h"

/* Call it before the run reads the file. It may find the node unstable. */
void content_guard(const struct recorder_options *options, struct path_node *node);
