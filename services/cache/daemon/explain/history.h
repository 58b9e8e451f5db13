/* The latest commands for each source, output and directory. They tell why a command that has no
 * entries has none. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/store/local_store.h"

void history_add(struct local_store *store, const struct search *search);

/* It was evicted, or differs so from the nearest earlier command, or is seen for the first time. */
void history_explain(struct local_store *store, const struct search *search, struct cause *ret);

/* --- For the commands that go to a shared store: see remote/recent_commands.h. */

/* Appends the text with a mark, such as <root>, in the place of each root. */
void history_mark_roots(const struct roots *roots, const char *text, struct buffer *out);

/* Appends the query's command with those marks. Its secrets are masked, and leave no trace. */
void history_share_command(const struct search *search, struct buffer *out);

/* Of two such commands. Returns the number of differences, and gives the chief one; or returns
 * SIZE_MAX if `then` is malformed. */
size_t history_compare_shared(struct span now, struct span then, struct cause *ret);
