/* Serves a command from a shared store. */
#pragma once

#include "services/cache/daemon/checkouts/import.h"
#include "services/cache/daemon/remote/remote.h"
#include "services/cache/daemon/store/maintenance.h"

/* Gives a new entry that matches, with its artifacts in the local store. Or returns NULL, and may
 * set the adopter's cause. Adds to the tally's counters of the remote. */
struct entry *remote_fetch(struct remote *remote, const struct adopter *adopter,
                           struct maintenance *maintenance, struct tally *tally);
