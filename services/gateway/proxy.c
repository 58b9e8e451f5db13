/* Passes calls on, one message at a time, so that each end holds the other back. A response is not
 * parsed, and is read only when the client has taken the one before it. A viewer that stalls then
 * costs a few pages of memory, and holds back only its own call. */
#include "kiln/trace/v1/symbols.rpc.h"
#include "services/gateway/farm/forward.h"
#include "services/gateway/farm/listing.h"
#include "services/gateway/gateway.h"

static enum service service_of(const struct rpc_method *method) {
    return strstr(method->path, ".heap.") ? SERVICE_HEAP : SERVICE_TRACE;
}

/* A path means something else on the replica. With none, it asks for the bytes. */
static int write_request(struct rpc_stream *stream, const ProtobufCMessage *message) {
    const Kiln__Trace__V1__ImportRequest *import = (const void *)message;
    if (message->descriptor == &kiln__trace__v1__import_request__descriptor && import->file &&
        import->file->local)
        import->file->local->path.len = 0;
    return rpc_stream_write(stream, message, NULL);
}

/* Half an upload must never look like a whole one, so only its true end closes the stream. */
static void *pass_requests(void *context) {
    const struct relay *relay = context;
    const ProtobufCMessage *message;
    int r;
    while ((r = rpc_call_receive(relay->call, &message, NULL)) > 0)
        if (write_request(relay->stream, message) < 0)
            return NULL;
    if (r == 0)
        rpc_stream_close(relay->stream);
    else
        rpc_stream_cancel(relay->stream);
    return NULL;
}

static int pass_responses(struct relay *relay, struct error *err) {
    struct grpc_byte_buffer *bytes;
    int r;
    while ((r = relay_read_packed(relay, &bytes, err)) > 0 &&
           (r = rpc_call_send_packed(relay->call, bytes, err)) == 0)
        continue;
    return r;
}

static int pass_both(struct relay *relay, struct error *err) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, pass_requests, relay) != 0)
        return error_set(err, -ENOBUFS, "the gateway cannot start another thread");
    int r = pass_responses(relay, err);
    rpc_stream_cancel(relay->stream);
    rpc_call_end(relay->call, r, err);
    pthread_join(thread, NULL);
    return r;
}

static int send_listing(struct gateway *gateway, struct rpc_call *call,
                        const ProtobufCMessage *request, struct error *err) {
    const struct rpc_method *method = rpc_call_method(call);
    AUTO(rpc_message) ProtobufCMessage *page = NULL;
    int r = listing_merge(&gateway->relays, service_of(method), request, &page, err);
    if (r < 0)
        return r;
    return rpc_call_send_last(call, page, err);
}

static int pass_on(const void *handlers, struct rpc_call *call, const void *request, void *response,
                   struct error *err) {
    struct gateway *gateway = rpc_call_context(call);
    const struct rpc_method *method = rpc_call_method(call);
    if (method_is_listing(method))
        return send_listing(gateway, call, request, err);
    AUTO(relay)
    struct relay relay = {&gateway->relays, service_of(method), method, rpc_call_peer_hash(call),
                          .call = call};
    int r = forward_start(&relay, method->streams_requests ? NULL : request, err);
    if (r < 0)
        return r;
    return method->streams_requests ? pass_both(&relay, err) : pass_responses(&relay, err);
}

int proxy_add_services(struct gateway *gateway, struct rpc_server *server, struct error *err) {
    struct rpc_service apis[] = {service_api(SERVICE_TRACE), service_api(SERVICE_HEAP),
                                 kiln_trace_v1_symbol_service_bind(NULL, NULL)};
    int r = 0;
    for (struct rpc_service *api = apis; api < apis + ARRAY_SIZE(apis) && r == 0; api++) {
        struct rpc_method *methods =
            arena_new_array(&gateway->arena, api->method_count, sizeof(*methods));
        if (!methods)
            return -ENOMEM;
        for (size_t i = 0; i < api->method_count; i++) {
            methods[i] = api->methods[i];
            methods[i].invoke = pass_on;
        }
        api->methods = methods;
        api->context = gateway;
        r = rpc_server_add(server, *api, err);
    }
    return r;
}
