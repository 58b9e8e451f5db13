/* Finds a command's entries in one shared store (remote_entry.h).
 *
 * 1. It gets the command's manifest.
 * 2. It downloads the latest entry and offers it; if that is not taken, then all the others.
 * 3. Once an entry's inputs have matched, it downloads the artifacts that the local store lacks.
 *
 * All the calls share one timeout. The time that is spent on local files does not count. */
#pragma once

#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/remote/remote.h"
#include "services/cache/daemon/store/local_store.h"
#include "services/cache/daemon/validate/validator.h"

/* Returns whether a candidate was taken; else it may set the look-up's rejection. Adds to the
 * counters of the remote. */
bool remote_fetch(struct remote *remote, struct local_store *store,
                  const struct validator *validator, struct lookup *lookup);
