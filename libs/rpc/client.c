#include "libs/rpc/client.h"

#include <grpc/support/time.h>
#include <stdio.h>

#include "libs/local/local.h"
#include "libs/rpc/connection.h"
#include "libs/rpc/transport.h"
#include "libs/rpc/trouble.h"

enum {
    DEFAULT_TIMEOUT_MS = 30000,
    MAX_GREETINGS = 4,
};

struct rpc_stream {
    struct rpc_client client;
    const struct rpc_method *method;
    grpc_completion_queue *queue;
    gpr_timespec deadline;
    struct connected_call connected;
    bool closed;
    atomic_bool has_stalled;

    bool headers_received;
    grpc_metadata_array headers;
    ProtobufCMessage *received;
    struct rpc_bulk bulk;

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
                   struct rpc_client **ret, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = calloc(1, sizeof(*client));
    int r = client ? rpc_connection_new(address, options, &client->connection, err) : -ENOMEM;
    if (r < 0)
        return r;
    client->timeout_ms = options->timeout_ms ?: DEFAULT_TIMEOUT_MS;
    *ret = MOVE(client);
    return 0;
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
    char title[PATH_MAX + 128];
    snprintf(title, sizeof(title), "kiln-%s at %s/run/%s.sock", name, found, name);
    struct rpc_client_options own_options = *options;
    own_options.pings = true;
    own_options.title = title;
    AUTO(rpc_client) struct rpc_client *client = NULL;
    r = rpc_client_new(address, &own_options, &client, err);
    if (r < 0)
        return r;
    rpc_connection_keep(client->connection, MOVE_FD(run_fd));
    /* The kernel accepts connections for a hung server too. */
    uint32_t timeout_ms = (uint32_t)strtoul(getenv("KILN_TEST_PATIENCE_MS") ?: "5000", NULL, 10);
    if (!rpc_connection_is_greeted(client->connection, deadline_in(timeout_ms)))
        return error_set(err, -ETIMEDOUT, "%s: it does not answer; `kiln down` ends it", title);
    *ret = MOVE(client);
    return 0;
}

void rpc_client_free(struct rpc_client *client) {
    if (client)
        rpc_connection_free(client->connection);
    free(client);
}

void rpc_client_abort(struct rpc_client *client) {
    rpc_connection_abort(client->connection);
}

static bool has_passed(gpr_timespec time) {
    return gpr_time_cmp(gpr_now(GPR_CLOCK_MONOTONIC), time) >= 0;
}

static bool run_batch(struct rpc_stream *stream, const grpc_op *ops, size_t count) {
    void *tag = (void *)ops;
    if (grpc_call_start_batch(stream->connected.call, ops, count, tag, NULL) != GRPC_CALL_OK)
        return false;
    gpr_timespec stall = deadline_in(stream->client.stall_timeout_ms ?: RPC_NO_TIMEOUT);
    AUTO(silence_watch) struct silence_watch watch = {0};
    for (;;) {
        grpc_event event = grpc_completion_queue_pluck(
            stream->queue, tag, gpr_time_min(stall, deadline_in(SILENCE_LOOK_INTERVAL_MS)), NULL);
        if (event.type != GRPC_QUEUE_TIMEOUT)
            return event.success;
        if (has_passed(stall)) {
            stall = deadline_in(RPC_NO_TIMEOUT);
            stream->has_stalled = true;
            grpc_call_cancel_with_status(stream->connected.call, GRPC_STATUS_DEADLINE_EXCEEDED,
                                         "the server has stalled", NULL);
        }
        rpc_connection_watch_call(stream->client.connection, &stream->connected,
                                  stream->has_stalled || has_passed(stream->deadline), &watch);
    }
}

static grpc_op headers_of(struct connected_call *connected) {
    return (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA,
                     .data.send_initial_metadata = {.count = connected->header_count,
                                                    .metadata = connected->headers}};
}

int rpc_stream_start_later(struct rpc_client *client, const struct rpc_method *method,
                           struct rpc_stream **ret, struct error *err) {
    AUTO(rpc_stream) struct rpc_stream *stream = calloc(1, sizeof(*stream));
    if (!stream)
        return -ENOMEM;
    stream->client = *client;
    stream->method = method;
    stream->details = grpc_empty_slice();
    stream->queue = grpc_completion_queue_create_for_pluck(NULL);
    stream->deadline = deadline_in(client->timeout_ms);
    int r = rpc_connection_begin_call(client->connection, method->path, stream->queue,
                                      stream->deadline, &stream->connected, err);
    if (r < 0)
        return r;
    *ret = MOVE(stream);
    return 0;
}

static int explain(const struct rpc_stream *stream, int result, struct error *err) {
    if (!err)
        return result;
    error_set(err, result, "%.*s", (int)GRPC_SLICE_LENGTH(stream->details),
              (const char *)GRPC_SLICE_START_PTR(stream->details));
    struct rpc_connection *connection = stream->client.connection;
    rpc_connection_hide_headers(connection, err->message);
    bool is_late = result == -ETIMEDOUT && (stream->has_stalled || has_passed(stream->deadline));
    /* gRPC gives UNKNOWN for some lost connections, and Kiln's servers never do. */
    bool is_lost = result == -EAGAIN || stream->status == GRPC_STATUS_UNKNOWN;
    if (is_late)
        error_set(err, result, "it does not answer in time");
    else if (is_lost && stream->connected.found_silence)
        error_set(err, result, "it does not answer");
    else if (is_lost)
        trouble_reword(err);
    const char *title = rpc_connection_title(connection);
    if (title && (is_late || is_lost || result == -ENOKEY || result == -EACCES))
        error_wrap(err, result, "%s", title);
    return result;
}

static int await_status(struct rpc_stream *stream, struct error *err) {
    grpc_op op = {
        .op = GRPC_OP_RECV_STATUS_ON_CLIENT,
        .data.recv_status_on_client = {&stream->trailers, &stream->status, &stream->details, NULL},
    };
    if (!stream->ended && !run_batch(stream, &op, 1))
        stream->status = GRPC_STATUS_INTERNAL;
    stream->ended = true;
    int r = rpc_result_of(stream->status);
    return r < 0 ? explain(stream, r, err) : 0;
}

/* A connection may be retired or lost under a new call. No request has been sent yet, so any
 * method can be called again. If it fails for good, the first read gives the status. */
void rpc_stream_greet(struct rpc_stream *stream) {
    struct connected_call *connected = &stream->connected;
    for (int tries = 1; !run_batch(stream, (grpc_op[]){headers_of(connected)}, 1); tries++) {
        if (tries == MAX_GREETINGS || await_status(stream, NULL) != -EAGAIN ||
            connected->found_silence ||
            !rpc_connection_renew_call(stream->client.connection, stream->method->path,
                                       stream->queue, stream->deadline, connected))
            return;
        stream->ended = false;
        stream->status = GRPC_STATUS_OK;
        grpc_slice_unref(MOVE_LEAVING(stream->details, grpc_empty_slice()));
        grpc_metadata_array_destroy(&stream->trailers);
        grpc_metadata_array_init(&stream->trailers);
    }
}

int rpc_stream_start(struct rpc_client *client, const struct rpc_method *method,
                     struct rpc_stream **ret, struct error *err) {
    int r = rpc_stream_start_later(client, method, ret, err);
    if (r == 0)
        rpc_stream_greet(*ret);
    return r;
}

void rpc_stream_free(struct rpc_stream *stream) {
    if (!stream)
        return;
    if (stream->connected.call) {
        if (!stream->ended)
            rpc_stream_cancel(stream);
        rpc_connection_end_call(stream->client.connection, &stream->connected,
                                stream->status == GRPC_STATUS_UNAVAILABLE ||
                                    stream->status == GRPC_STATUS_DEADLINE_EXCEEDED);
    }
    protobuf_c_message_free_unpacked(stream->received, NULL);
    bulk_cleanup(&stream->bulk);
    grpc_metadata_array_destroy(&stream->headers);
    grpc_metadata_array_destroy(&stream->trailers);
    grpc_slice_unref(stream->details);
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

const struct rpc_bulk *rpc_stream_set_bulk(struct rpc_stream *stream, uint32_t field_number) {
    stream->bulk.field_number = field_number;
    return &stream->bulk;
}

void rpc_stream_cancel(struct rpc_stream *stream) {
    rpc_connection_cancel_call(stream->client.connection, &stream->connected);
}

int rpc_stream_read_packed(struct rpc_stream *stream, struct grpc_byte_buffer **ret,
                           struct error *err) {
    protobuf_c_message_free_unpacked(MOVE(stream->received), NULL);
    bulk_cleanup(&stream->bulk);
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
    *ret = bytes;
    return 1;
}

int rpc_stream_read(struct rpc_stream *stream, const ProtobufCMessage **ret, struct error *err) {
    grpc_byte_buffer *bytes = NULL;
    int r = rpc_stream_read_packed(stream, &bytes, err);
    if (r <= 0)
        return r;
    if (bulk_unpack(&stream->bulk, stream->method->response, bytes, NULL, &stream->received) < 0)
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
