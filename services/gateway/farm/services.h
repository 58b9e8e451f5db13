/* The services behind a gateway, and what can be done with their messages without knowing them. */
#pragma once

#include "kiln/gateway/v1/gateway.rpc.h"
#include "libs/base/arena.h"

#define GATEWAY(name) Kiln__Gateway__V1__##name
#define GATEWAY_INIT(NAME) KILN__GATEWAY__V1__##NAME##__INIT
#define HEALTH(NAME) KILN__GATEWAY__V1__HEALTH__HEALTH_##NAME

/* In the order of the fields of Stats. */
enum service {
    SERVICE_CACHE,
    SERVICE_STORE,
    SERVICE_TRACE,
    SERVICE_HEAP,
    SERVICE_GPU,
    SERVICE_COUNT,
};

const char *service_name(enum service service);
/* Its gRPC service, with no handlers. */
struct rpc_service service_api(enum service service);
/* NULL if it has none of that name. */
const struct rpc_method *api_method(struct rpc_service api, const char *name);

static inline ProtobufCMessage **stats_slot(GATEWAY(Stats) * stats, enum service service) {
    return (ProtobufCMessage **)((char *)stats + stats->base.descriptor->fields[service].offset);
}

/* Where a message keeps a field, and the count of a repeated one. */
#define FIELD(type, message, field) (*(type *)((char *)(message) + (field)->offset))
#define FIELD_COUNT(message, field) (*(size_t *)((char *)(message) + (field)->quantifier_offset))

/* A message's own string of that name, or NULL. */
char **message_text(const ProtobufCMessage *message, const char *name);
/* With no field set. NULL when out of memory. */
ProtobufCMessage *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type);
/* A copy that shares all that the message points to. */
ProtobufCMessage *message_copy(struct arena *arena, const ProtobufCMessage *message);

/* A unary call whose request has no field set. */
int call_plainly(struct rpc_client *client, struct rpc_service api, const char *method,
                 void *ret_message, struct error *err);
