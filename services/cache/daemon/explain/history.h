/* The latest commands for each source, output and directory. They tell why a command that has no
 * entries has none. `dir_fd` is KILN_DIR. */
#pragma once

#include "services/cache/action/protocol.h"

/* Returns the number of bytes written. */
size_t history_add(int dir_fd, const struct search *search);

/* It was evicted, or differs so from the nearest earlier command, or is seen for the first time. */
void history_explain(int dir_fd, const struct search *search, struct cause *ret);
