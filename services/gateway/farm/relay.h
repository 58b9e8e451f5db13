/* A call that is passed on to a replica.
 *
 * Calls about one run go to one replica, whose memory then has it; others go by their client, so
 * that its binaries and its import meet. Until an answer has begun, a replica that is away or lacks
 * the run gives way to the next. */
#pragma once

#include <stdatomic.h>

#include "services/gateway/farm/farm.h"

/* Set the first two. */
struct relays {
    struct farm *farm;
    pthread_mutex_t lock;
    struct relay *open;
};
/* Every second or so: ends those whose client has gone, or whose replica no longer answers. */
void relays_cancel_stale(struct relays *relays);
void relays_cancel(struct relays *relays);

/* Set those up to `is_one_of_many`. It must not move once prepared. AUTO(relay) closes one. */
struct relay {
    struct relays *relays;
    enum service service;
    const struct rpc_method *method;
    uint64_t client_hash;
    struct rpc_call *call;     /* of the client, if that is gRPC */
    const char *address;       /* of the one replica to ask, or NULL */
    const atomic_int *refusal; /* if it turns negative, the client may no longer ask; or NULL */
    bool is_one_of_many;       /* so a slow replica is not waited for */

    struct relay *prev, *next;
    struct arena arena;
    ProtobufCMessage *request;
    struct replicas candidates;
    bool has_answer;
    size_t asked_count;
    struct error absence; /* of a replica that was asked in vain */
    /* Under the relays' lock, for other threads. */
    struct replica *replica;
    struct rpc_stream *stream;
    unsigned slow_count;
};

/* Finds the `candidates`, and makes a shallow copy of `request`, which must outlast the relay. It
 * is NULL where requests are a stream: write those to `stream` once connected. */
int relay_prepare(struct relay *relay, const ProtobufCMessage *request, struct error *err);
/* Starts the call at the best candidate that can be reached, and sends the relay's `request`. */
int relay_connect(struct relay *relay, struct error *err);
/* As rpc_stream_read and rpc_stream_read_packed. */
int relay_read(struct relay *relay, const ProtobufCMessage **ret, struct error *err);
int relay_read_packed(struct relay *relay, struct grpc_byte_buffer **ret, struct error *err);
void relay_cleanup(struct relay *relay);
