/* Runs and profiles of all replicas in one list, whether or not they share a bucket. */
#pragma once

#include "services/gateway/farm/relay.h"

/* Whether it is ListRuns or ListProfiles. */
bool method_is_listing(const struct rpc_method *method);

/* Gives the response, for an AUTO(rpc_message). It fails only if no replica answers. */
int listing_merge(struct relays *relays, enum service service, const ProtobufCMessage *request,
                  ProtobufCMessage **ret, struct error *err);

/* Sets `*id` to the id of the newest of all, in `arena`. If there is none, it leaves `*id` alone.
 */
int listing_find_newest(struct relays *relays, enum service service, struct arena *arena, char **id,
                        struct error *err);
