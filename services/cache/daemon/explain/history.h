/* The latest commands for each source, output and directory. They tell why a command that has no
 * entries has none. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/store/local_store.h"

void history_add(struct local_store *store, const struct search *search);

/* It was evicted, or differs so from the nearest earlier command, or is seen for the first time. */
void history_explain(struct local_store *store, const struct search *search, struct cause *ret);
