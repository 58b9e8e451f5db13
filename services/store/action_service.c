#include "services/store/actions.h"
#include "services/store/services.h"

static int get_action_result(struct rpc_call *call, const RE(GetActionResultRequest) *request,
                             RE(ActionResult) *response, struct error *err) {
    struct instance instance;
    struct blob_id action;
    AUTO(rpc_message) RE(ActionResult) *result = NULL;
    int r = INSTANCE_OF(call, request, &instance, err)
                ?: blob_id_parse(request->action_digest, &action, err)
                ?: action_get(&instance, &action, rpc_call_claim(call), &result, err);
    return r < 0 ? r : rpc_call_send_last(call, &result->base, err);
}

static int update_action_result(struct rpc_call *call, const RE(UpdateActionResultRequest) *request,
                                RE(ActionResult) *response, struct error *err) {
    struct instance instance;
    struct blob_id action;
    int r = INSTANCE_OF(call, request, &instance, err)
                ?: blob_id_parse(request->action_digest, &action, err)
                ?: action_put(&instance, &action, request->action_result, err);
    return r < 0 ? r : rpc_call_send_last(call, &request->action_result->base, err);
}

struct rpc_service action_service_bind(struct store_services *services) {
    static const struct RE_RPC(action_cache_handlers)
        handlers = {get_action_result, update_action_result};
    return RE_RPC(action_cache_bind)(&handlers, services);
}
