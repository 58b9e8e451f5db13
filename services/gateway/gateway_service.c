#include "services/gateway/gateway.h"

static int get_overview(struct rpc_call *call, const GATEWAY(GetOverviewRequest) * request,
                        GATEWAY(GetOverviewResponse) * response, struct error *err) {
    struct gateway *gateway = rpc_call_context(call);
    AUTO(overview) struct overview *overview = NULL;
    int r = overviews_get(&gateway->overviews, 0, &overview);
    if (r < 0)
        return r;
    response->overview = overview_message(overview);
    return rpc_call_send_last(call, &response->base, err);
}

static int watch_overview(struct rpc_call *call, const GATEWAY(WatchOverviewRequest) * request,
                          struct error *err) {
    struct gateway *gateway = rpc_call_context(call);
    uint32_t interval_ms = watch_interval_ms(request);
    for (int64_t max_age_ns = 0;; max_age_ns = WATCH_AGE_NS(interval_ms)) {
        struct overview *overview = NULL;
        int r = overviews_get(&gateway->overviews, max_age_ns, &overview);
        if (r < 0)
            return r;
        GATEWAY(WatchOverviewResponse) response = GATEWAY_INIT(WATCH_OVERVIEW_RESPONSE);
        response.overview = overview_message(overview);
        r = kiln_gateway_v1_gateway_service_watch_overview_send(call, &response, err);
        overview_free(overview);
        if (r < 0 || (r = rpc_call_wait(call, interval_ms, err)) < 0)
            return r;
    }
}

static int get_addresses(struct rpc_call *call, const GATEWAY(GetAddressesRequest) * request,
                         GATEWAY(GetAddressesResponse) * response, struct error *err) {
    const struct gateway *gateway = rpc_call_context(call);
    response->gateway_http = (char *)(gateway->http_url ?: "");
    response->gateway_grpc = (char *)gateway->identity->address;
    return 0;
}

struct rpc_service gateway_service_bind(struct gateway *gateway) {
    static const struct kiln_gateway_v1_gateway_service_handlers handlers = {
        .get_overview = get_overview,
        .watch_overview = watch_overview,
        .get_addresses = get_addresses,
    };
    return kiln_gateway_v1_gateway_service_bind(&handlers, gateway);
}
