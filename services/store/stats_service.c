#include "kiln/store/v1/store.rpc.h"
#include "libs/base/version.h"
#include "libs/rpc/standard.h"
#include "services/store/services.h"

static int get_stats(struct rpc_call *call, const Kiln__Store__V1__GetStatsRequest *request,
                     Kiln__Store__V1__GetStatsResponse *response, struct error *err) {
    const struct store_services *services = rpc_call_context(call);
    const struct store *store = services->store;
    response->version = KILN_VERSION;
    response->backend = store->bucket ? "s3" : "disk";
    response->max_size_bytes = store->options.max_size_bytes;
#define X(field) response->field = counter_read(&store->counters.field);
    STORE_COUNTERS(X)
#undef X
#define X(field) response->field = counter_read(&store->blob_counters.field);
    BLOB_COUNTERS(X)
#undef X
    return rpc_list_method_stats(call, services->server, &response->methods, &response->n_methods);
}

struct rpc_service stats_service_bind(struct store_services *services) {
    static const struct kiln_store_v1_store_service_handlers handlers = {get_stats};
    return kiln_store_v1_store_service_bind(&handlers, services);
}
