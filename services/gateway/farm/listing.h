/* Runs and profiles of all replicas in one list, whether or not they share a bucket. */
#pragma once

#include "services/gateway/farm/relay.h"

/* Whether it is ListRuns or ListProfiles. */
bool method_is_listing(const struct rpc_method *method);

/* Gives the response, for an AUTO(rpc_message). It fails only if no replica answers. */
int listing_merge(struct relays *relays, enum service service, const ProtobufCMessage *request,
                  ProtobufCMessage **ret, struct error *err);

/* Replaces each id in the request that is "latest". */
int listing_resolve_latest(struct relays *relays, enum service service, ProtobufCMessage *request,
                           struct arena *arena, struct error *err);
