/* A client's way to its server: the channel, the certificates and the token. Private to this
 * library, and safe for any thread. */
#pragma once

#include <grpc/grpc.h>
#include <stdatomic.h>

#include "libs/rpc/client.h"
#include "libs/rpc/headers.h"
#include "libs/rpc/silence.h"

/* Keeps copies of the strings. */
int rpc_connection_new(const char *address, const struct rpc_client_options *options,
                       struct rpc_connection **ret, struct error *err);
void rpc_connection_free(struct rpc_connection *connection);
DEFINE_AUTO(rpc_connection)

/* May be NULL. */
const char *rpc_connection_title(const struct rpc_connection *connection);

/* See headers_hide. */
void rpc_connection_hide_headers(struct rpc_connection *connection, char *text);

/* Takes a descriptor on which the address depends. */
void rpc_connection_keep(struct rpc_connection *connection, int fd);
/* Whether the server has said its first words by the deadline. Before any call. */
bool rpc_connection_is_greeted(struct rpc_connection *connection, gpr_timespec deadline);

/* A call, for as long as it is under way. */
struct connected_call {
    struct connected_call *prev, *next;
    grpc_call *call;
    grpc_channel *channel;
    bool is_cancelled;
    atomic_bool found_silence;
    size_t header_count;
    grpc_metadata headers[RPC_MAX_HEADERS + 1]; /* and the token */
};

int rpc_connection_begin_call(struct rpc_connection *connection, const char *path,
                              grpc_completion_queue *queue, gpr_timespec deadline,
                              struct connected_call *call, struct error *err);
/* Puts a new call in place of one that has ended. Returns false if it was cancelled. */
bool rpc_connection_renew_call(struct rpc_connection *connection, const char *path,
                               grpc_completion_queue *queue, gpr_timespec deadline,
                               struct connected_call *call);
/* For each SILENCE_LOOK_INTERVAL_MS that a call has waited, with a watch that was zero at first.
 * `is_overdue` says that its time is up, and that it only waits for gRPC to let go. */
void rpc_connection_watch_call(struct rpc_connection *connection, struct connected_call *call,
                               bool is_overdue, struct silence_watch *watch);
void rpc_connection_cancel_call(struct rpc_connection *connection, struct connected_call *call);
/* After a call that found the server unavailable or silent, the next one connects afresh: gRPC
 * would fail it at once until its own next attempt, which may be minutes away. */
void rpc_connection_end_call(struct rpc_connection *connection, struct connected_call *call,
                             bool was_unavailable);
void rpc_connection_abort(struct rpc_connection *connection);
