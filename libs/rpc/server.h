/* A gRPC server whose methods are plain C functions.
 *
 * For `service S` in package p, the generated header has `struct p_s_handlers`, with one typed
 * function pointer for each method M, and `p_s_bind(&handlers, context)`:
 *
 *     unary           int m(call, const Request *, Response *, err)
 *     server stream   int m(call, const Request *, err)     with p_s_m_send()
 *     client stream   int m(call, Response *, err)          with p_s_m_receive()
 *     both            int m(call, err)                      with both
 *
 * A handler has a thread to itself, and may block. Its Response arrives initialized, and is sent
 * after it returns, so what that points to must be static or come from rpc_call_allocate. A NULL
 * handler is UNIMPLEMENTED. A handler's negative errno becomes the status, and a client of this
 * library gets the same errno back:
 *
 *     ECANCELED CANCELLED            EINVAL  INVALID_ARGUMENT     ETIMEDOUT DEADLINE_EXCEEDED
 *     ENOENT    NOT_FOUND            EEXIST  ALREADY_EXISTS       EACCES    PERMISSION_DENIED
 *     ENOBUFS   RESOURCE_EXHAUSTED   EBADFD  FAILED_PRECONDITION  EBUSY     ABORTED
 *     ERANGE    OUT_OF_RANGE         ENOSYS  UNIMPLEMENTED        EAGAIN    UNAVAILABLE
 *     EBADMSG   DATA_LOSS            ENOKEY  UNAUTHENTICATED      EIO       INTERNAL
 *
 * ENOSPC, EDQUOT, ENOMEM and EFBIG count as ENOBUFS, EPERM as EACCES, and all others as EIO. */
#pragma once

#include "libs/base/cleanup.h"
#include "libs/rpc/bulk.h"
#include "libs/rpc/method.h"

#define RPC_ALL_USERS "*"

/* Paths, but for the last; any may be NULL. They guard TCP ports, not unix sockets: see gate.h. */
struct rpc_server_security {
    const char *certificate; /* PEM, with its chain */
    const char *key;
    const char *client_authorities; /* a client needs a certificate from one of these */
    const char *tokens;             /* a call needs one of these: see tokens.h */
    /* Without those two, whom a loopback port admits beside the server's own user: see users.h */
    const char *users;
};

struct rpc_server_options {
    uint32_t max_calls;         /* at once; more are refused. Default 1,024 */
    uint32_t max_message_bytes; /* of a request. Default 16 MiB */
    uint32_t stall_timeout_ms;  /* for a client to send or take a message. Default 30 s */
    /* For gRPC's buffers, and the same again for the calls' own memory. Default 512 MiB */
    uint64_t max_buffer_bytes;
    struct rpc_server_security security;
    /* After this a client is asked to connect anew, and so to look up its replicas again. Its calls
     * under way go on. Default: never */
    uint32_t max_connection_age_ms;
};

struct rpc_server;
int rpc_server_new(const struct rpc_server_options *options, struct rpc_server **ret,
                   struct error *err);
/* Cancels what is still running, and waits for the handlers. Accepts NULL. */
void rpc_server_free(struct rpc_server *server);
DEFINE_AUTO(rpc_server)

/* Before rpc_server_start. The handlers and the context must outlive the server. */
int rpc_server_add(struct rpc_server *server, struct rpc_service service, struct error *err);
/* Before rpc_server_start. `address` is unix:PATH, or once HOST:PORT. Returns the port. */
int rpc_server_listen(struct rpc_server *server, const char *address, struct error *err);
int rpc_server_start(struct rpc_server *server, struct error *err);

/* Has new connections use the latest certificates. */
void rpc_server_reload(struct rpc_server *server);
/* For the program's other ports, which admit the same callers. */
struct gate *rpc_server_gate(const struct rpc_server *server);

/* Takes no more calls, lets the running ones finish for up to `timeout_ms`, and cancels the rest.
 * Returns when every handler has. */
void rpc_server_drain(struct rpc_server *server, uint32_t timeout_ms);
bool rpc_server_is_draining(struct rpc_server *server);
/* Whether new clients would wait for ever. Nothing but a new server mends that. */
bool rpc_server_is_deaf(const struct rpc_server *server);

/* The services in the order added; NULL past the last. */
const struct rpc_service *rpc_server_service(const struct rpc_server *server, size_t index);

struct rpc_server_load {
    uint32_t active_call_count;
    uint64_t started_call_count;
    uint64_t refused_call_count;
    uint64_t denied_call_count; /* those of the refused that the gate did not admit */
};
struct rpc_server_load rpc_server_load(struct rpc_server *server);

/* Bucket i holds the calls that took at most RPC_LATENCY_UNIT_NS << i and fit no earlier one. The
 * last has no bound. */
#define RPC_LATENCY_UNIT_NS UINT64_C(32000)
#define RPC_LATENCY_BUCKET_COUNT 22

struct rpc_method_counters {
    uint64_t call_count;
    uint64_t error_count;
    uint64_t total_ns;
    uint64_t latency_counts[RPC_LATENCY_BUCKET_COUNT];
};
struct rpc_method_counters rpc_server_counters(struct rpc_server *server, size_t service_index,
                                               size_t method_index);

/* --- For handlers. */

void *rpc_call_context(const struct rpc_call *call);

/* Whether the caller's token allows more than reading. */
bool rpc_call_may_write(const struct rpc_call *call);

/* Whether it came over a unix socket. */
bool rpc_call_is_local(const struct rpc_call *call);

/* Zeroed memory that lasts until the call ends; NULL if the server has none to spare. */
void *rpc_call_allocate(struct rpc_call *call, size_t count, size_t item_size);
/* For other memory whose size the client decides. It is given back when the call ends. */
struct claim *rpc_call_claim(struct rpc_call *call);

/* 0 while the client wants an answer; else -ECANCELED, or -ETIMEDOUT past its deadline. */
int rpc_call_check(struct rpc_call *call, struct error *err);

/* Sleeps for `timeout_ms`, but returns at once what rpc_call_check would when that is an error, and
 * -EAGAIN when the server drains. So a stream that has no end of its own ends with the server. */
int rpc_call_wait(struct rpc_call *call, uint32_t timeout_ms, struct error *err);

/* Behind the generated p_s_m_send. Blocks while the client is not reading: that is flow control.
 * Here and in a receive, a client that stalls for too long gives -ETIMEDOUT.
 * One thread may send while another receives. */
int rpc_call_send(struct rpc_call *call, const ProtobufCMessage *message, struct error *err);

/* Has a stream's last message go out with its status, which saves a packet and a wait. Where there
 * is a single response, this message takes its place, and need not outlive the handler. */
int rpc_call_send_last(struct rpc_call *call, const ProtobufCMessage *message, struct error *err);

/* Behind the generated p_s_m_receive. Returns 1 and a message that lasts until the next receive,
 * or 0 when the client has sent its last. Until it is called, the client is held back. */
int rpc_call_receive(struct rpc_call *call, const ProtobufCMessage **ret, struct error *err);

/* Before the first receive. Gives the bulk of whichever request is the latest. */
const struct rpc_bulk *rpc_call_set_bulk(struct rpc_call *call, uint32_t field_number);

/* --- For a proxy. */

const struct rpc_method *rpc_call_method(const struct rpc_call *call);
/* The same for all calls of one connection. */
uint64_t rpc_call_peer_hash(const struct rpc_call *call);
/* rpc_call_send, of what rpc_stream_read_packed gave. It consumes that. */
int rpc_call_send_packed(struct rpc_call *call, struct grpc_byte_buffer *bytes, struct error *err);
/* Sends the status now, which ends another thread's receive. The handler's result is then ignored.
 */
void rpc_call_end(struct rpc_call *call, int result, struct error *err);

int rpc_call_unimplemented(struct rpc_call *call, struct error *err);
