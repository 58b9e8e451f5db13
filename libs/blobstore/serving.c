#include "libs/blobstore/serving.h"

#include "libs/blobstore/caller.h"

static bool is_waiting(void *call) {
    return rpc_call_wait(call, 0, NULL) == 0;
}

static int invoke(const void *handlers, struct rpc_call *call, const void *request, void *response,
                  struct error *err) {
    const struct blob_service *wrapper = handlers;
    const struct rpc_method *method =
        &wrapper->inner.methods[rpc_call_method(call) - wrapper->methods];
    struct blob_caller caller = {is_waiting, .context = call};
    struct blob_caller *earlier = blob_caller_set(&caller);
    int r = method->invoke(wrapper->inner.handlers, call, request, response, err);
    blob_caller_set(earlier);
    return r;
}

int blob_service_add(struct blob_service *wrapper, struct rpc_server *server,
                     struct rpc_service service, struct error *err) {
    if (service.method_count > MAX_SERVED_METHODS)
        return error_set(err, -EINVAL, "%s has too many methods", service.name);
    wrapper->inner = service;
    for (size_t i = 0; i < service.method_count; i++) {
        wrapper->methods[i] = service.methods[i];
        wrapper->methods[i].invoke = invoke;
    }
    service.methods = wrapper->methods;
    service.handlers = wrapper;
    return rpc_server_add(server, service, err);
}
