/* A request from a URL's query: run_id=latest&view.pid=7&thread_ids=1&thread_ids=2.
 *
 * A name is that of a field, with dots for those of a message. An enum's value may lack the enum's
 * own name, and be in either case. A list of labels takes KEY=VALUE. */
#pragma once

#include "services/gateway/farm/services.h"

/* The message points into the arena. */
int query_set(ProtobufCMessage *message, const char *name, const char *value, struct arena *arena,
              struct error *err);
