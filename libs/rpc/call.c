#include "libs/rpc/call.h"

#include <grpc/support/time.h>

#include <grpc/support/alloc.h>

#include "libs/base/checksum.h"
#include "libs/base/utf8.h"
#include "libs/rpc/transport.h"

enum {
    /* How soon a handler that waits hears of a drain. */
    DRAIN_NOTICE_MS = 100,
};

struct rpc_call *call_new(struct rpc_server *server) {
    struct rpc_call *call = calloc(1, sizeof(*call));
    if (!call)
        return NULL;
    call->server = server;
    grpc_call_details_init(&call->details);
    grpc_metadata_array_init(&call->metadata);
    pthread_mutex_init(&call->closing, NULL);
    grpc_completion_queue_attributes kind = {GRPC_CQ_CURRENT_VERSION, GRPC_CQ_PLUCK,
                                             GRPC_CQ_NON_POLLING, NULL};
    call->queue =
        grpc_completion_queue_create(grpc_completion_queue_factory_lookup(&kind), &kind, NULL);
    return call;
}

void call_free(struct rpc_call *call) {
    permit_cleanup(&call->permit);
    protobuf_c_message_free_unpacked(call->received, NULL);
    bulk_cleanup(&call->bulk);
    claim_cleanup(&call->received_claim);
    grpc_byte_buffer_destroy(call->last_response);
    arena_cleanup(&call->arena);
    claim_cleanup(&call->claim);
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->metadata);
    if (call->call)
        grpc_call_unref(call->call);
    grpc_completion_queue_shutdown(call->queue);
    grpc_completion_queue_destroy(call->queue);
    pthread_mutex_destroy(&call->closing);
    free(call);
}

static gpr_timespec deadline_in(uint32_t ms) {
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(ms, GPR_TIMESPAN));
}

static grpc_event await(struct rpc_call *call, const void *tag, gpr_timespec deadline) {
    return grpc_completion_queue_pluck(call->queue, (void *)tag, deadline, NULL);
}

/* Ends the call if its client stalls. Returns -ETIMEDOUT then; else whether it went well. */
static int run_operation(struct rpc_call *call, const grpc_op *ops, size_t count,
                         const char *complaint, struct error *err) {
    if (grpc_call_start_batch(call->call, ops, count, (void *)ops, NULL) != GRPC_CALL_OK)
        return false;
    grpc_event event = await(call, ops, deadline_in(call->stall_timeout_ms));
    if (event.type != GRPC_QUEUE_TIMEOUT)
        return event.success != 0;
    grpc_call_cancel_with_status(call->call, GRPC_STATUS_DEADLINE_EXCEEDED, complaint, NULL);
    await(call, ops, gpr_inf_future(GPR_CLOCK_MONOTONIC));
    return error_set(err, -ETIMEDOUT, "%s", complaint);
}

/* Returns whether the call has closed by then. One thread at a time waits for that. */
static bool await_closing(struct rpc_call *call, gpr_timespec deadline) {
    if (!call->is_closed && pthread_mutex_trylock(&call->closing) == 0) {
        if (!call->is_closed && await(call, &call->closing, deadline).type != GRPC_QUEUE_TIMEOUT)
            call->is_closed = true;
        pthread_mutex_unlock(&call->closing);
    }
    return call->is_closed;
}

static int explain_end(const struct rpc_call *call, struct error *err) {
    gpr_timespec deadline = call->details.deadline;
    if (gpr_time_cmp(gpr_now(deadline.clock_type), deadline) >= 0)
        return error_set(err, -ETIMEDOUT, "the call's deadline passed");
    return error_set(err, -ECANCELED, "the call was cancelled");
}

int rpc_call_check(struct rpc_call *call, struct error *err) {
    /* Before a status is sent, only a cancellation closes a call. */
    return await_closing(call, gpr_inf_past(GPR_CLOCK_MONOTONIC)) ? explain_end(call, err) : 0;
}

int rpc_call_wait(struct rpc_call *call, uint32_t timeout_ms, struct error *err) {
    gpr_timespec end = deadline_in(timeout_ms);
    while (!call->draining && gpr_time_cmp(gpr_now(GPR_CLOCK_MONOTONIC), end) < 0 &&
           !await_closing(call, gpr_time_min(end, deadline_in(DRAIN_NOTICE_MS))))
        continue;
    int r = rpc_call_check(call, err);
    return r == 0 && call->draining ? error_set(err, -EAGAIN, "the server is shutting down") : r;
}

/* Sends a message, a status or both, after the headers if those are still due. Consumes `bytes`. */
static int send_parts(struct rpc_call *call, grpc_byte_buffer *bytes, const grpc_op *status,
                      struct error *err) {
    grpc_op ops[3];
    size_t count = 0;
    if (!call->headers_sent)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA};
    call->headers_sent = true;
    if (bytes)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {bytes}};
    if (status)
        ops[count++] = *status;
    int r = run_operation(call, ops, count, "the client did not take the response in time", err);
    grpc_byte_buffer_destroy(bytes);
    return r > 0 ? 0 : r < 0 ? r : explain_end(call, err);
}

static int check_response(const struct rpc_call *call, const ProtobufCMessage *message,
                          bool is_last, struct error *err) {
    if ((is_last || call->method->streams_responses) &&
        message->descriptor == call->method->response && !call->last_response)
        return 0;
    return error_set(err, -EIO, "%s streams no further %s", call->method->path,
                     message->descriptor->name);
}

int rpc_call_send(struct rpc_call *call, const ProtobufCMessage *message, struct error *err) {
    return check_response(call, message, false, err)
               ?: send_parts(call, transport_pack(message), NULL, err);
}

int rpc_call_send_packed(struct rpc_call *call, struct grpc_byte_buffer *bytes, struct error *err) {
    if (call->method->streams_responses)
        return send_parts(call, bytes, NULL, err);
    grpc_byte_buffer_destroy(MOVE_LEAVING(call->last_response, bytes));
    return 0;
}

int rpc_call_send_last(struct rpc_call *call, const ProtobufCMessage *message, struct error *err) {
    int r = check_response(call, message, true, err);
    if (r == 0)
        call->last_response = transport_pack(message);
    return r;
}

static int receive(struct rpc_call *call, struct error *err) {
    protobuf_c_message_free_unpacked(MOVE(call->received), NULL);
    bulk_cleanup(&call->bulk);
    claim_cleanup(&call->received_claim);
    grpc_byte_buffer *bytes = NULL;
    int r =
        run_operation(call, &(grpc_op){.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&bytes}},
                      1, "the request did not arrive in time", err);
    if (r <= 0 || !bytes) {
        grpc_byte_buffer_destroy(bytes);
        return r < 0 ? r : r > 0 ? rpc_call_check(call, err) : explain_end(call, err);
    }
    r = bulk_unpack(&call->bulk, call->method->request, bytes, &call->received_claim,
                    &call->received);
    if (r == -EINVAL)
        return error_set(err, r, "the request is not a %s", call->method->request->name);
    return r < 0 ? r : 1;
}

const struct rpc_bulk *rpc_call_set_bulk(struct rpc_call *call, uint32_t field_number) {
    call->bulk.field_number = field_number;
    return &call->bulk;
}

int rpc_call_receive(struct rpc_call *call, const ProtobufCMessage **ret, struct error *err) {
    if (!call->method->streams_requests)
        return error_set(err, -EIO, "%s streams no requests", call->method->path);
    int r = receive(call, err);
    /* gRPC ends the requests of a cancelled call just as it ends those of a complete one, and may
     * tell of the cancellation later. A handler must never take half an upload for a whole one. */
    if (r == 0 && grpc_call_failed_before_recv_message(call->call))
        return explain_end(call, err);
    if (r > 0)
        *ret = call->received;
    return r;
}

int call_invoke(struct rpc_call *call, struct error *err) {
    const struct rpc_method *method = call->method;
    grpc_op closing = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                       .data.recv_close_on_server = {&call->cancelled}};
    call->is_closed =
        grpc_call_start_batch(call->call, &closing, 1, &call->closing, NULL) != GRPC_CALL_OK;
    if (!method->streams_requests) {
        int r = receive(call, err);
        if (r <= 0)
            return r < 0 ? r : error_set(err, -EINVAL, "the call has no request");
    }
    if (!method->streams_responses) {
        call->response = rpc_call_allocate(call, 1, method->response->sizeof_message);
        if (!call->response)
            return -ENOMEM;
        protobuf_c_message_init(method->response, call->response);
    }
    return method->invoke(call->service->handlers, call, call->received, call->response, err);
}

void rpc_call_end(struct rpc_call *call, int result, struct error *err) {
    if (MOVE_LEAVING(call->status_sent, true))
        return;
    utf8_repair(err->message);
    grpc_slice details = grpc_slice_from_copied_string(result < 0 ? error_text(err, result) : "");
    grpc_op status = {
        .op = GRPC_OP_SEND_STATUS_FROM_SERVER,
        .data.send_status_from_server = {.status = rpc_status_of(result),
                                         .status_details = &details},
    };
    if (result >= 0 && call->response && !call->last_response)
        call->last_response = transport_pack(call->response);
    if (send_parts(call, result < 0 ? NULL : MOVE(call->last_response), &status, NULL) < 0)
        grpc_call_cancel(call->call, NULL);
    grpc_slice_unref(details);
}

void call_finish(struct rpc_call *call, int result, struct error *err) {
    rpc_call_end(call, result, err);
    await_closing(call, gpr_inf_future(GPR_CLOCK_MONOTONIC));
}

void call_refuse(struct rpc_call *call, grpc_status_code status, const char *message) {
    grpc_call_cancel_with_status(call->call, status, message, NULL);
}

void *rpc_call_context(const struct rpc_call *call) {
    return call->service->context;
}

void *rpc_call_allocate(struct rpc_call *call, size_t count, size_t item_size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes) || claim_add(&call->claim, bytes) < 0)
        return NULL;
    return arena_new_array(&call->arena, count, item_size);
}

const struct rpc_method *rpc_call_method(const struct rpc_call *call) {
    return call->method;
}

uint64_t rpc_call_peer_hash(const struct rpc_call *call) {
    char *peer = grpc_call_get_peer(call->call);
    uint64_t hash = checksum_short(span_of_text(peer));
    gpr_free(peer);
    return hash;
}

struct claim *rpc_call_claim(struct rpc_call *call) {
    return &call->claim;
}

bool rpc_call_may_write(const struct rpc_call *call) {
    return call->may_write;
}

int rpc_call_unimplemented(struct rpc_call *call, struct error *err) {
    return error_set(err, -ENOSYS, "this server does not implement %s", call->method->path);
}
