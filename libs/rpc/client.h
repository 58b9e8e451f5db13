/* A blocking gRPC client. For method M of service p.S, the generated header has:
 *
 *     unary       p_s_m(client, &request, &response, err)
 *     a stream    p_s_m_start(client, &stream, err), p_s_m_write() and p_s_m_read()
 *
 * A status becomes the negative errno that server.h lists, and its text goes to `err`.
 *
 * A call whose server has gone silent fails with -EAGAIN after KILN_SILENCE_TIMEOUT_MS, whatever
 * its deadline. silence.h says how that is noticed. */
#pragma once

#include "libs/base/cleanup.h"
#include "libs/rpc/bulk.h"
#include "libs/rpc/method.h"

#define RPC_NO_TIMEOUT UINT32_MAX

/* Paths of PEM files, but for the token; any may be NULL. A file that changes is in use within a
 * second. */
struct rpc_client_security {
    const char *authorities; /* default: the system's */
    const char *certificate;
    const char *key;
    const char *token;
    const char *token_file;
};

/* What else each call carries; any may be NULL. The files are followed like those above. An
 * authorization header or a user takes the place of the token. */
struct rpc_client_headers {
    const char *list; /* as headers.h describes it */
    const char *list_file;
    const char *user; /* for Basic authentication, with one of the next two */
    const char *password;
    const char *password_file;
};

struct rpc_client_options {
    uint32_t timeout_ms;        /* the deadline of each call. Default 30 s */
    uint32_t max_message_bytes; /* of a response. Default 16 MiB */
    bool uses_tls;
    struct rpc_client_security security;
    const char *server_name; /* that its certificate must have. Default: the address's host */
    /* How far the server may get ahead of a stream's reader. Default: what the network can carry */
    uint32_t window_bytes;
    /* For a server of Kiln's; others may punish pings. Without them, silence shows only when the
     * server leaves a request unread, so each call needs a deadline or a stall timeout. */
    bool pings;
    /* Such as "kiln-gpu at grpc://HOST:PORT". It opens the message of a call that could not reach
     * the server or was not admitted. NULL for a caller that names the server itself. */
    const char *title;
    struct rpc_client_headers headers;
};

/* Safe to share between threads. A copy with other timeouts is a client of the same connection. */
struct rpc_client {
    struct rpc_connection *connection;
    uint32_t timeout_ms;
    uint32_t stall_timeout_ms; /* for each message; 0 for none */
};

/* `address` is HOST:PORT or unix:PATH. It connects at the first call. */
int rpc_client_new(const char *address, const struct rpc_client_options *options,
                   struct rpc_client **ret, struct error *err);
/* A client of this user's service kiln-NAME, which it starts if need be. A NULL `dir` is KILN_DIR.
 */
int rpc_client_new_local(const char *dir, const char *name,
                         const struct rpc_client_options *options, struct rpc_client **ret,
                         struct error *err);
/* After its streams. Accepts NULL. */
void rpc_client_free(struct rpc_client *client);
DEFINE_AUTO(rpc_client)
/* Cancels the calls under way, and all that follow. */
void rpc_client_abort(struct rpc_client *client);

/* The caller owns the response: hold it in an AUTO(rpc_message). */
int rpc_client_call(struct rpc_client *client, const struct rpc_method *method,
                    const ProtobufCMessage *request, ProtobufCMessage **ret, struct error *err);

/* One thread may write while another reads; any may cancel. */
struct rpc_stream;
int rpc_stream_start(struct rpc_client *client, const struct rpc_method *method,
                     struct rpc_stream **ret, struct error *err);
/* The same in two steps, of which the second waits for a connection. Between them another thread
 * can be given the stream, to cancel that wait. */
int rpc_stream_start_later(struct rpc_client *client, const struct rpc_method *method,
                           struct rpc_stream **ret, struct error *err);
void rpc_stream_greet(struct rpc_stream *stream);
/* Cancels the call unless it has ended. Accepts NULL. */
void rpc_stream_free(struct rpc_stream *stream);
DEFINE_AUTO(rpc_stream)

/* Blocks while the server is not reading. Returns -EPIPE if the call has ended: read to learn why.
 * Where a method takes a single request, writing it also closes the stream. */
int rpc_stream_write(struct rpc_stream *stream, const ProtobufCMessage *message, struct error *err);
/* Tells the server that no more requests follow. */
void rpc_stream_close(struct rpc_stream *stream);
/* Returns 1 and a message that lasts until the next read, 0 when the call has ended with OK, or the
 * call's error. */
int rpc_stream_read(struct rpc_stream *stream, const ProtobufCMessage **ret, struct error *err);
/* The same for a proxy: the message as it came, which rpc_call_send_packed takes. */
int rpc_stream_read_packed(struct rpc_stream *stream, struct grpc_byte_buffer **ret,
                           struct error *err);
/* Before the first read. Gives the bulk of whichever response is the latest. */
const struct rpc_bulk *rpc_stream_set_bulk(struct rpc_stream *stream, uint32_t field_number);
void rpc_stream_cancel(struct rpc_stream *stream);
