#include "services/gpu/remote.h"

#include "libs/base/clock.h"
#include "libs/reapi/client.h"

enum {
    /* A blob may take any time, as long as it keeps coming. */
    STALL_TIMEOUT_MS = 20000,
};

int remote_open(struct remote *remote, const char *url, struct error *err) {
    struct rpc_client_options options = {.timeout_ms = RPC_NO_TIMEOUT};
    int r = rpc_url_parse(url, &remote->url, err)
                ?: rpc_client_new_remote(&remote->url, rpc_own_variable, NULL, options,
                                         &remote->client, err);
    return r < 0 ? error_wrap(err, r, "KILN_REMOTE") : 0;
}

static int pour(void *context, const struct digest_name *key, span_sink *sink, void *sink_context,
                struct error *err) {
    const struct remote *remote = context;
    struct reapi_blob blob = {{key->digest, key->size}, .sink = sink, .context = sink_context};
    if (!remote->client)
        return error_set(
            err, -ENOENT,
            "the blob %s is not resident, and kiln-gpu was started without KILN_REMOTE",
            blob_name_of(&blob.id).text);
    struct reapi reapi = {*remote->client, .instance = remote->url.path};
    reapi.client.stall_timeout_ms = STALL_TIMEOUT_MS;
    int r = reapi_ask_abilities(&reapi, err);
    /* Unpacking would take longer than it saves. */
    reapi.abilities.has_zstd &= !remote->url.is_loopback;
    r = r ?: reapi_download(&reapi, &blob, 1, err);
    return r < 0 ? error_wrap(err, r, "load %s from the store at %s", blob_name_of(&blob.id).text,
                              remote->url.address)
                 : 0;
}

struct blob_source remote_source(struct remote *remote) {
    return (struct blob_source){pour, remote};
}
