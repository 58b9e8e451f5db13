/* Explains misses by one shared store's recent commands (recent_commands.h). No build waits for it.
 *
 * 1. A miss that nothing else explains leaves a question. A thread answers it while the tool runs.
 * 2. When the run is stored, the answer becomes its cause.
 * 3. If the answer is late, the miss is held back from the log until it has come. Only the report
 *    of `kiln build` then says "first seen".
 *
 * A failure loses an explanation, and does not make the store away. Safe for any thread. */
#pragma once

#include "services/cache/daemon/explain/miss_log.h"
#include "services/cache/daemon/remote/remote.h"

struct near_matches;
/* The remote must outlive it. */
int near_matches_new(struct remote *remote, struct near_matches **ret);
/* After remote_abort. Accepts NULL. */
void near_matches_free(struct near_matches *matches);

void near_matches_ask(struct near_matches *matches, const struct search *search);

/* Adds the miss to the log, now or later, and may give it a better cause. */
void near_matches_log_miss(struct near_matches *matches, const struct search *search,
                           struct miss_log *log, struct miss *miss, const struct result *result);
