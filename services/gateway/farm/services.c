#include "services/gateway/farm/services.h"

#include "kiln/cache/v1/cache.rpc.h"
#include "kiln/gpu/v1/gpu.rpc.h"
#include "kiln/heap/v1/heap.rpc.h"
#include "kiln/store/v1/store.rpc.h"
#include "kiln/trace/v1/trace.rpc.h"
#include "libs/base/text.h"

const char *service_name(enum service service) {
    return kiln__gateway__v1__stats__descriptor.fields[service].name;
}

struct rpc_service service_api(enum service service) {
    return service == SERVICE_CACHE   ? kiln_cache_v1_cache_service_bind(NULL, NULL)
           : service == SERVICE_STORE ? kiln_store_v1_store_service_bind(NULL, NULL)
           : service == SERVICE_TRACE ? kiln_trace_v1_trace_service_bind(NULL, NULL)
           : service == SERVICE_HEAP  ? kiln_heap_v1_heap_service_bind(NULL, NULL)
                                      : kiln_gpu_v1_gpu_service_bind(NULL, NULL);
}

const struct rpc_method *api_method(struct rpc_service api, const char *name) {
    for (size_t i = 0; i < api.method_count; i++)
        if (strcmp(path_basename(api.methods[i].path), name) == 0)
            return &api.methods[i];
    return NULL;
}

char **message_text(const ProtobufCMessage *message, const char *name) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    return field && field->type == PROTOBUF_C_TYPE_STRING &&
                   field->label != PROTOBUF_C_LABEL_REPEATED
               ? &FIELD(char *, message, field)
               : NULL;
}

ProtobufCMessage *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type) {
    ProtobufCMessage *message = arena_new_array(arena, 1, type->sizeof_message);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

ProtobufCMessage *message_copy(struct arena *arena, const ProtobufCMessage *message) {
    size_t size = message->descriptor->sizeof_message;
    void *copy = arena_new_array(arena, 1, size);
    return copy ? memcpy(copy, message, size) : NULL;
}

int call_plainly(struct rpc_client *client, struct rpc_service api, const char *method,
                 void *ret_message, struct error *err) {
    const struct rpc_method *found = api_method(api, method);
    AUTO(arena) struct arena arena = {0};
    ProtobufCMessage *request = message_new(&arena, found->request);
    return request ? rpc_client_call(client, found, request, ret_message, err) : -ENOMEM;
}
