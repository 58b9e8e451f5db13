/* What all requests share, and one request. */
#pragma once

#include <microhttpd.h>

#include "libs/rpc/gate.h"
#include "libs/rpc/program.h"
#include "libs/rpc/tls.h"
#include "services/gateway/farm/overview.h"
#include "services/gateway/farm/relay.h"
#include "services/gateway/http/options.h"

struct site {
    const struct http_options *options;
    const struct rpc_server_security *security;
    struct overviews *overviews;
    struct relays *relays;
    struct gate *gate;
    bool checks_users;
    const char *url; /* of its own port */
    unsigned stall_timeout_secs;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool is_draining;
    uint32_t request_count; /* under way */
};

struct exchange {
    struct site *site;
    struct MHD_Connection *connection;
    const char *method;
    const char *path;
    struct error err;
};

static inline const char *exchange_header(const struct exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

/* After work of our own, which must not count as a stall of the client. */
static inline void exchange_restart_clock(const struct exchange *exchange) {
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              exchange->site->stall_timeout_secs);
}

/* --- reply.c. Each takes the response, which may be NULL, and adds the headers that all have. */

enum MHD_Result reply_with(struct exchange *exchange, unsigned status, const char *type,
                           struct MHD_Response *response);
enum MHD_Result reply_bytes(struct exchange *exchange, const char *type, struct buffer *body);
enum MHD_Result reply_text(struct exchange *exchange, unsigned status, const char *text);
/* As JSON, with the exchange's message. */
enum MHD_Result reply_error(struct exchange *exchange, int result);
/* These append JSON of one line. */
void print_error(struct buffer *out, int result, const struct error *err);
void print_message(struct buffer *out, const ProtobufCMessage *message);

/* --- access.c */

/* Host and Origin: whether the request can be from one of our own pages, or from no page. */
int access_check_source(struct exchange *exchange);
/* Its user, its certificate and its token. The first issues a permit, for an answer that lasts. */
int access_admit_client(struct exchange *exchange, struct permit *permit);
int access_check_client(struct exchange *exchange);
enum MHD_Result access_sign_in(struct exchange *exchange);
enum MHD_Result access_sign_out(struct exchange *exchange);

/* --- api.c, metrics.c, assets.c */

/* `name` is SERVICE/METHOD. */
enum MHD_Result serve_api(struct exchange *exchange, const char *name);
enum MHD_Result serve_metrics(struct exchange *exchange);
enum MHD_Result serve_asset(struct exchange *exchange);
