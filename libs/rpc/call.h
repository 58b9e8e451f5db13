/* The server's side of one call. Private to this library.
 *
 * One thread polls the network, and takes new calls. A handler's thread waits for its operations in
 * the call's own queue, so one that can end at once wakes nobody. */
#pragma once

#include <grpc/grpc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "libs/base/arena.h"
#include "libs/rpc/gate.h"
#include "libs/rpc/server.h"
#include "libs/rpc/workers.h"

/* Every tag in the server's completion queue points to one of these. */
struct completion {
    void (*complete)(struct completion *completion, bool ok);
};

/* gRPC orders all that precedes the handing over of a tag before its completion. It is not built
 * for ThreadSanitizer, which therefore has to be told. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define TAG_GIVEN(tag) (__tsan_release(tag), (tag))
#define TAG_TAKEN(tag) (__tsan_acquire(tag), (tag))
#else
#define TAG_GIVEN(tag) (tag)
#define TAG_TAKEN(tag) (tag)
#endif

struct rpc_call {
    struct completion arrival;
    struct job job;
    struct rpc_server *server;
    struct rpc_call *prev, *next; /* the server's list of running calls */

    grpc_call *call;
    grpc_completion_queue *queue;
    grpc_call_details details;
    grpc_metadata_array metadata;
    const struct rpc_service *service;
    const struct rpc_method *method;
    struct rpc_method_counters *counters;

    uint32_t stall_timeout_ms;
    struct permit permit;
    bool may_write;
    bool is_anonymous;

    struct arena arena;
    struct claim claim;
    ProtobufCMessage *received;
    struct rpc_bulk bulk;
    struct claim received_claim;
    grpc_byte_buffer *last_response; /* goes out with the status */
    ProtobufCMessage *response;
    bool headers_sent;
    bool status_sent;

    pthread_mutex_t closing; /* for the wait for the call's end; also that operation's tag */
    atomic_bool is_closed;
    int cancelled;
    atomic_bool draining;
};

struct rpc_call *call_new(struct rpc_server *server);
void call_free(struct rpc_call *call);

/* Runs the handler, and returns its result. */
int call_invoke(struct rpc_call *call, struct error *err);
/* After call_invoke: sends the response and the status, and waits until gRPC is done with it. */
void call_finish(struct rpc_call *call, int result, struct error *err);

/* Ends a call without blocking, from any thread. A handler finds it cancelled. */
void call_refuse(struct rpc_call *call, grpc_status_code status, const char *message);
