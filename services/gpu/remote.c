#include "services/gpu/remote.h"

#include <stdio.h>

#include "libs/base/clock.h"
#include "libs/blobstore/aws_settings.h"
#include "libs/reapi/client.h"
#include "libs/rpc/store_client.h"

enum {
    /* A blob may take any time, as long as it keeps coming. */
    STALL_TIMEOUT_MS = 20000,
};

static int open_bucket(struct remote *remote, const char *url, struct error *err) {
    AUTO(buffer) struct buffer environment = {0};
    aws_environment_of_self(&environment);
    snprintf(remote->url.address, sizeof(remote->url.address), "%s", url);
    return direct_s3_new(url, buffer_span(&environment), &remote->bucket, err);
}

int remote_open(struct remote *remote, const char *url, struct error *err) {
    if (direct_s3_is_url(url))
        return open_bucket(remote, url, err);
    struct rpc_client_options options = {.timeout_ms = RPC_NO_TIMEOUT};
    return rpc_client_new_store(url, rpc_own_variable, NULL, options, &remote->url, &remote->client,
                                err);
}

void remote_abort(struct remote *remote) {
    if (remote->client)
        rpc_client_abort(remote->client);
    if (remote->bucket)
        direct_s3_abort(remote->bucket);
}

void remote_cleanup(struct remote *remote) {
    rpc_client_free(remote->client);
    direct_s3_free(remote->bucket);
}

static int pour(void *context, const struct digest_name *key, span_sink *sink, void *sink_context,
                struct error *err) {
    const struct remote *remote = context;
    struct reapi_blob blob = {{key->digest, key->size}, .sink = sink, .context = sink_context};
    if (!remote->client && !remote->bucket)
        return error_set(
            err, -ENOENT,
            "the blob %s is not resident, and kiln-gpu was started without KILN_REMOTE",
            blob_name_of(&blob.id).text);
    struct reapi reapi = remote->bucket
                             ? direct_s3_client(remote->bucket)
                             : (struct reapi){*remote->client, .instance = remote->url.path};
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
