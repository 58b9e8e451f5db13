/* Passing a client's call on to a replica.
 *
 * A replica takes the id "latest" for the newest run or profile that it has itself, but the client
 * means the newest of the farm. So where there are several replicas, the gateway first lists them
 * all, and puts the real id into the request. */
#pragma once

#include "services/gateway/farm/relay.h"

/* Prepares the relay for `request`, replaces each "latest" in it, and connects. */
int forward_start(struct relay *relay, const ProtobufCMessage *request, struct error *err);
