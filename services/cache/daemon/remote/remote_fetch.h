/* Finds a command's entries in one shared store (remote_entry.h).
 *
 * 1. It offers those that the build has prefetched, which takes no call.
 * 2. Unless running is quicker (wait_policy.h), it gets the command's manifest, and offers the
 *    entries that come with it. So a miss takes one round trip.
 * 3. Once an entry's inputs have matched, it downloads the artifacts that the local store lacks.
 *    So a hit takes two.
 *
 * All the calls share one timeout. The time that is spent on local files does not count. */
#pragma once

#include "services/cache/daemon/remote/build_entries.h"
#include "services/cache/daemon/remote/remote.h"
#include "services/cache/daemon/validate/validator.h"

/* Returns whether a candidate was taken; else it may set the look-up's rejection. Adds to the
 * counters of the remote. `build` is NULL outside `kiln build`. */
bool remote_fetch(struct remote *remote, struct build_entries *build, struct local_store *store,
                  const struct validator *validator, struct lookup *lookup);
