/* The service's end of the socket for descriptors: see runtime/wire.h. Each link has a thread. */
#pragma once

#include "services/gpu/core/arbiter.h"

struct handoff;
/* Listens in the run directory, which must stay open. */
int handoff_new(struct arbiter *arbiter, int run_fd, struct handoff **ret, struct error *err);
/* Ends the links. Accepts NULL. */
void handoff_free(struct handoff *handoff);
DEFINE_AUTO(handoff)

/* Whether a link is open, or was since the last call. */
bool handoff_was_busy(struct handoff *handoff);
