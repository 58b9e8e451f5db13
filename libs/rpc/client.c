#include "libs/rpc/client.h"

#include <grpc/grpc_security.h>
#include <grpc/support/time.h>
#include <stdio.h>

#include "libs/local/local.h"
#include "libs/rpc/transport.h"

enum {
    DEFAULT_TIMEOUT_MS = 30000,
    GREETING_TIMEOUT_MS = 5000,
};

struct rpc_client {
    grpc_channel *channel;
    uint32_t timeout_ms;
    int run_fd; /* a local service's address depends on it */
};

struct rpc_stream {
    const struct rpc_method *method;
    grpc_completion_queue *queue;
    grpc_call *call;
    bool closed;

    bool headers_received;
    grpc_metadata_array headers;
    ProtobufCMessage *received;

    bool ended;
    grpc_metadata_array trailers;
    grpc_status_code status;
    grpc_slice details;
};

static gpr_timespec deadline_in(uint32_t timeout_ms) {
    if (timeout_ms == RPC_NO_TIMEOUT)
        return gpr_inf_future(GPR_CLOCK_MONOTONIC);
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_millis(timeout_ms, GPR_TIMESPAN));
}

int rpc_client_new(const char *address, const struct rpc_client_options *options,
                   struct rpc_client **ret) {
    struct rpc_client *client = malloc(sizeof(*client));
    if (!client)
        return -ENOMEM;
    transport_start();
    grpc_arg arguments[] = {
        transport_number_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH,
                                  options->max_message_bytes ?: RPC_DEFAULT_MAX_MESSAGE_BYTES),
        /* Two clients' /proc/self/fd addresses may read alike and mean different servers. */
        transport_number_argument(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
    };
    grpc_channel_credentials *credentials = grpc_insecure_credentials_create();
    *client = (struct rpc_client){
        .channel = grpc_channel_create(address, credentials,
                                       &(grpc_channel_args){ARRAY_SIZE(arguments), arguments}),
        .timeout_ms = options->timeout_ms ?: DEFAULT_TIMEOUT_MS,
        .run_fd = -1,
    };
    grpc_channel_credentials_release(credentials);
    *ret = client;
    return 0;
}

/* The kernel accepts connections for a hung server too, so wait for its greeting. */
static bool greets(grpc_channel *channel) {
    gpr_timespec deadline = deadline_in(GREETING_TIMEOUT_MS);
    grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
    grpc_connectivity_state state;
    for (bool in_time = true;
         (state = grpc_channel_check_connectivity_state(channel, true)) != GRPC_CHANNEL_READY &&
         in_time;) {
        grpc_channel_watch_connectivity_state(channel, state, deadline, queue, NULL);
        in_time = grpc_completion_queue_next(queue, deadline_in(RPC_NO_TIMEOUT), NULL).success;
    }
    grpc_completion_queue_shutdown(queue);
    grpc_completion_queue_destroy(queue);
    return state == GRPC_CHANNEL_READY;
}

int rpc_client_new_local(const char *dir, const char *name,
                         const struct rpc_client_options *options, struct rpc_client **ret,
                         struct error *err) {
    char found[PATH_MAX];
    int r = local_find_dir(dir, found, err);
    if (r < 0)
        return r;
    r = local_start(found, name, err);
    if (r < 0)
        return r;
    AUTO(fd) int run_fd = local_open_run_dir(found, err);
    if (run_fd < 0)
        return run_fd;

    char address[sizeof(struct local_path) + sizeof("unix:")];
    snprintf(address, sizeof(address), "unix:%s", local_path_of(run_fd, name, ".sock").text);
    AUTO(rpc_client) struct rpc_client *client = NULL;
    r = rpc_client_new(address, options, &client);
    if (r < 0)
        return r;
    client->run_fd = MOVE_FD(run_fd);
    if (!greets(client->channel))
        return error_set(err, -ETIMEDOUT, "kiln-%s does not answer; `kiln down` ends it", name);
    *ret = MOVE(client);
    return 0;
}

void rpc_client_free(struct rpc_client *client) {
    if (!client)
        return;
    grpc_channel_destroy(client->channel);
    transport_stop();
    fd_cleanup(&client->run_fd);
    free(client);
}

static bool run_batch(struct rpc_stream *stream, const grpc_op *ops, size_t count) {
    void *tag = (void *)ops;
    if (grpc_call_start_batch(stream->call, ops, count, tag, NULL) != GRPC_CALL_OK)
        return false;
    return grpc_completion_queue_pluck(stream->queue, tag, gpr_inf_future(GPR_CLOCK_MONOTONIC),
                                       NULL)
        .success;
}

int rpc_stream_start(struct rpc_client *client, const struct rpc_method *method,
                     struct rpc_stream **ret, struct error *err) {
    struct rpc_stream *stream = calloc(1, sizeof(*stream));
    if (!stream)
        return -ENOMEM;
    gpr_timespec deadline = deadline_in(client->timeout_ms);
    stream->method = method;
    stream->details = grpc_empty_slice();
    stream->queue = grpc_completion_queue_create_for_pluck(NULL);
    stream->call =
        grpc_channel_create_call(client->channel, NULL, GRPC_PROPAGATE_DEFAULTS, stream->queue,
                                 grpc_slice_from_static_string(method->path), NULL, deadline, NULL);
    /* If this fails, the first read gives the status. */
    run_batch(stream, &(grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA}, 1);
    *ret = stream;
    return 0;
}

void rpc_stream_free(struct rpc_stream *stream) {
    if (!stream)
        return;
    if (!stream->ended)
        rpc_stream_cancel(stream);
    protobuf_c_message_free_unpacked(stream->received, NULL);
    grpc_metadata_array_destroy(&stream->headers);
    grpc_metadata_array_destroy(&stream->trailers);
    grpc_slice_unref(stream->details);
    grpc_call_unref(stream->call);
    grpc_completion_queue_shutdown(stream->queue);
    grpc_completion_queue_destroy(stream->queue);
    free(stream);
}

int rpc_stream_write(struct rpc_stream *stream, const ProtobufCMessage *message,
                     struct error *err) {
    if (message->descriptor != stream->method->request || stream->closed)
        return error_set(err, -EINVAL, "%s takes no further %s", stream->method->path,
                         message->descriptor->name);
    grpc_byte_buffer *bytes = transport_pack(message);
    grpc_op ops[] = {
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {bytes}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
    };
    stream->closed = !stream->method->streams_requests;
    bool ok = run_batch(stream, ops, stream->closed ? 2 : 1);
    grpc_byte_buffer_destroy(bytes);
    return ok ? 0 : error_set(err, -EPIPE, "the call has ended");
}

void rpc_stream_close(struct rpc_stream *stream) {
    if (!stream->closed)
        run_batch(stream, &(grpc_op){.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT}, 1);
    stream->closed = true;
}

void rpc_stream_cancel(struct rpc_stream *stream) {
    grpc_call_cancel(stream->call, NULL);
}

static int await_status(struct rpc_stream *stream, struct error *err) {
    grpc_op op = {
        .op = GRPC_OP_RECV_STATUS_ON_CLIENT,
        .data.recv_status_on_client = {&stream->trailers, &stream->status, &stream->details, NULL},
    };
    if (!stream->ended && !run_batch(stream, &op, 1))
        stream->status = GRPC_STATUS_INTERNAL;
    stream->ended = true;
    int r = transport_code_of(stream->status);
    if (r == 0)
        return 0;
    return error_set(err, r, "%.*s", (int)GRPC_SLICE_LENGTH(stream->details),
                     (const char *)GRPC_SLICE_START_PTR(stream->details));
}

int rpc_stream_read(struct rpc_stream *stream, const ProtobufCMessage **ret, struct error *err) {
    protobuf_c_message_free_unpacked(MOVE(stream->received), NULL);
    grpc_byte_buffer *bytes = NULL;
    grpc_op ops[] = {
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&bytes}},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&stream->headers}},
    };
    if (!stream->ended)
        run_batch(stream, ops, stream->headers_received ? 1 : 2);
    stream->headers_received = true;
    if (!bytes)
        return await_status(stream, err);
    stream->received = transport_unpack(stream->method->response, bytes);
    if (!stream->received)
        return error_set(err, -EIO, "the response is not a %s", stream->method->response->name);
    *ret = stream->received;
    return 1;
}

int rpc_client_call(struct rpc_client *client, const struct rpc_method *method,
                    const ProtobufCMessage *request, ProtobufCMessage **ret, struct error *err) {
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = rpc_stream_start(client, method, &stream, err);
    if (r < 0)
        return r;
    rpc_stream_write(stream, request, NULL);
    const ProtobufCMessage *response;
    r = rpc_stream_read(stream, &response, err);
    if (r <= 0)
        return r < 0 ? r : error_set(err, -EIO, "%s gave no response", method->path);
    r = await_status(stream, err);
    if (r >= 0)
        *ret = MOVE(stream->received);
    return r;
}
