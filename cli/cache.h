/* What other commands need of the cache's daemon. */
#pragma once

#include "cli/client.h"

/* Starts the cache's daemon if need be. */
int connect_to_cache(const struct options *options, struct rpc_client **ret, struct error *err);

/* Waits for the daemon's uploads. Returns 1 if some did not get through, which it has reported. */
int flush_cache(const struct options *options, struct error *err);
