#include "libs/client/services.h"

#include <stdio.h>

#include "libs/rpc/store_client.h"

static const struct rpc_client_options settings = {.timeout_ms = RPC_NO_TIMEOUT, .pings = true};

/* `variable` is where the address came from. */
static int connect_to_url(const char *address, const char *variable, const char *name,
                          struct rpc_client **ret, struct error *err) {
    struct rpc_url url;
    int r = rpc_url_parse(address, &url, err);
    if (r < 0)
        return error_wrap(err, r, "%s", variable);
    char title[sizeof(url.address) + 64];
    snprintf(title, sizeof(title), "kiln-%s at %s", name, address);
    struct rpc_client_options titled = settings;
    titled.title = title;
    return rpc_client_new_remote(&url, rpc_own_variable, NULL, titled, ret, err);
}

int services_connect_local(const struct services *services, const char *name,
                           struct rpc_client **ret, struct error *err) {
    return rpc_client_new_local(services->dir, name, &settings, ret, err);
}

int services_connect(const struct services *services, const char *name, struct rpc_client **ret,
                     struct error *err) {
    if (services->gateway_url)
        return connect_to_url(services->gateway_url, "KILN_GATEWAY", "gateway", ret, err);
    return services_connect_local(services, name, ret, err);
}

int services_connect_gpu(const struct services *services, struct rpc_client **ret,
                         struct error *err) {
    const char *address = rpc_own_variable(NULL, "KILN_GPU");
    if (address)
        return connect_to_url(address, "KILN_GPU", "gpu", ret, err);
    return services_connect_local(services, "gpu", ret, err);
}

int services_connect_remote_store(const char *title, struct rpc_url *ret_url,
                                  struct rpc_client **ret, struct error *err) {
    return rpc_client_new_store(getenv("KILN_REMOTE") ?: "", rpc_own_variable, NULL,
                                (struct rpc_client_options){.title = title}, ret_url, ret, err);
}
