#include "libs/rpc/connection.h"

#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <grpc/support/time.h>
#include <stdio.h>
#include <utlist.h>

#include "libs/base/arena.h"
#include "libs/base/lock.h"
#include "libs/base/text_file.h"
#include "libs/rpc/tls.h"
#include "libs/rpc/tokens.h"
#include "libs/rpc/transport.h"

#define REFRESH_NS NS_PER_SECOND

enum {
    MIN_LOOKUP_PAUSE_MS = 1000,
    DEFAULT_SILENCE_TIMEOUT_MS = 20000,
    /* gRPC sends at most one ping a second. */
    MIN_SILENCE_TIMEOUT_MS = 3000,
    PINGS_PER_TIMEOUT = 3,
    /* gRPC's own verdict on a ping is only for a call on which nobody waits. */
    PING_TIMEOUT_MS = 3600000,
    OVERDUE_PATIENCE = 2,
};

struct rpc_connection {
    struct arena arena;
    const char *address;
    bool uses_tls;
    struct tls_files paths;
    const char *token_path;
    struct rpc_client_headers header_sources;
    uint32_t max_message_bytes;
    uint32_t window_bytes;
    const char *server_name;
    const char *title;
    bool pings;
    uint32_t silence_timeout_ms;
    int kept_fd;

    pthread_mutex_t mutex; /* guards all below */
    int64_t refreshed_ns;
    struct tls_files texts;
    char *authorization;
    struct buffer headers; /* as headers_read gives them */
    grpc_channel *channel; /* NULL until the next call */
    struct connected_call *calls;
    bool is_aborted;
};

static int set_token(struct rpc_connection *connection, const char *given, struct error *err) {
    AUTO(memory) char *copy = strdup(given);
    char *header;
    const char *token = copy ? text_trim(copy) : "";
    if (!token_is_well_formed(token))
        return error_set(err, -EINVAL, "a token is one word of printable ASCII");
    if (asprintf(&header, "Bearer %s", token) < 0)
        return -ENOMEM;
    free(connection->authorization);
    connection->authorization = header;
    return 0;
}

/* Destroying one would fail the calls that still wait for its connection. */
static void destroy_if_unused(struct rpc_connection *connection, grpc_channel *channel) {
    if (!channel || channel == connection->channel)
        return;
    for (struct connected_call *call = connection->calls; call; call = call->next)
        if (call->channel == channel)
            return;
    grpc_channel_destroy(channel);
}

static void drop_channel(struct rpc_connection *connection) {
    destroy_if_unused(connection, MOVE(connection->channel));
}

static int refresh_headers(struct rpc_connection *connection, struct error *err) {
    AUTO(buffer) struct buffer headers = {0};
    int r = headers_read(&connection->header_sources, &headers, err);
    if (r < 0)
        return r;
    buffer_cleanup(&connection->headers);
    connection->headers = MOVE_LEAVING(headers, (struct buffer){0});
    return 0;
}

static int refresh(struct rpc_connection *connection, struct error *err) {
    connection->refreshed_ns = clock_monotonic_ns();
    AUTO(memory) char *token = NULL;
    int r = connection->token_path ? text_file_read(connection->token_path, &token, err) : 0;
    if (token && (r = set_token(connection, token, err)) < 0)
        error_wrap(err, r, "%s", connection->token_path);
    if (r == 0)
        r = refresh_headers(connection, err);
    int changed = tls_files_refresh(&connection->paths, &connection->texts, r < 0 ? NULL : err);
    if (changed > 0)
        drop_channel(connection);
    return r < 0 ? r : changed;
}

static grpc_channel *channel_of(struct rpc_connection *connection) {
    if (connection->channel)
        return connection->channel;
    grpc_arg arguments[16] = {
        transport_number_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH,
                                  connection->max_message_bytes),
        /* Two clients' /proc/self/fd addresses may read alike and mean different servers. */
        transport_number_argument(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        /* A name may stand for many replicas. */
        {GRPC_ARG_STRING, GRPC_ARG_LB_POLICY_NAME, {.string = "round_robin"}},
        /* A daemon would keep the proxy of whichever shell started it. */
        transport_number_argument(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        transport_number_argument(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS,
                                  MIN_LOOKUP_PAUSE_MS),
        /* For its own retries, gRPC would keep a copy of what a stream has sent. */
        transport_number_argument(GRPC_ARG_ENABLE_RETRIES, 0),
        transport_number_argument(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
        /* Despite its name, this is the time that an attempt to connect gets. */
        transport_number_argument(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
                                  connection->silence_timeout_ms),
        transport_number_argument(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS,
                                  connection->silence_timeout_ms),
    };
    size_t count = 0;
    while (arguments[count].key)
        count++;
    if (connection->window_bytes) {
        arguments[count++] = transport_number_argument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
        arguments[count++] = transport_number_argument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                                                       connection->window_bytes);
    }
    if (connection->pings) {
        arguments[count++] = transport_number_argument(
            GRPC_ARG_KEEPALIVE_TIME_MS, connection->silence_timeout_ms / PINGS_PER_TIMEOUT);
        arguments[count++] =
            transport_number_argument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, PING_TIMEOUT_MS);
        arguments[count++] = transport_number_argument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    }
    if (connection->server_name)
        arguments[count++] = (grpc_arg){GRPC_ARG_STRING,
                                        GRPC_SSL_TARGET_NAME_OVERRIDE_ARG,
                                        {.string = (char *)connection->server_name}};
    const struct tls_files *texts = &connection->texts;
    grpc_ssl_pem_key_cert_pair pair = {texts->key, texts->certificate};
    grpc_channel_credentials *credentials =
        connection->uses_tls ? grpc_ssl_credentials_create_ex(texts->authorities,
                                                              texts->key ? &pair : NULL, NULL, NULL)
                             : grpc_insecure_credentials_create();
    connection->channel = grpc_channel_create(connection->address, credentials,
                                              &(grpc_channel_args){count, arguments});
    grpc_channel_credentials_release(credentials);
    return connection->channel;
}

static const char *copy(struct arena *arena, const char *text, bool *has_failed) {
    const char *kept = text ? arena_strdup(arena, text) : NULL;
    *has_failed |= text && !kept;
    return kept;
}

static int read_silence_timeout(uint32_t *ret_ms, struct error *err) {
    const char *text = getenv("KILN_SILENCE_TIMEOUT_MS");
    if (!text || !*text)
        return 0;
    char *end;
    unsigned long ms = strtoul(text, &end, 10);
    if (*end || ms < MIN_SILENCE_TIMEOUT_MS || ms > PING_TIMEOUT_MS)
        return error_set(err, -EINVAL, "KILN_SILENCE_TIMEOUT_MS takes a number from %d to %d",
                         MIN_SILENCE_TIMEOUT_MS, PING_TIMEOUT_MS);
    *ret_ms = (uint32_t)ms;
    return 0;
}

int rpc_connection_new(const char *address, const struct rpc_client_options *options,
                       struct rpc_connection **ret, struct error *err) {
    AUTO(rpc_connection) struct rpc_connection *connection = malloc(sizeof(*connection));
    if (!connection)
        return -ENOMEM;
    transport_start();
    *connection = (struct rpc_connection){
        .uses_tls = options->uses_tls,
        .max_message_bytes = options->max_message_bytes ?: RPC_DEFAULT_MAX_MESSAGE_BYTES,
        .window_bytes = options->window_bytes,
        .pings = options->pings,
        .silence_timeout_ms = DEFAULT_SILENCE_TIMEOUT_MS,
        .kept_fd = -1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    const struct rpc_client_security *security = &options->security;
    struct arena *arena = &connection->arena;
    bool has_failed = false;
    connection->address = copy(arena, address, &has_failed);
    connection->server_name = copy(arena, options->server_name, &has_failed);
    connection->title = copy(arena, options->title, &has_failed);
    connection->token_path = copy(arena, security->token_file, &has_failed);
    const struct rpc_client_headers *headers = &options->headers;
    connection->header_sources = (struct rpc_client_headers){
        .list = copy(arena, headers->list, &has_failed),
        .list_file = copy(arena, headers->list_file, &has_failed),
        .user = copy(arena, headers->user, &has_failed),
        .password = copy(arena, headers->password, &has_failed),
        .password_file = copy(arena, headers->password_file, &has_failed),
    };
    if (options->uses_tls)
        connection->paths = (struct tls_files){copy(arena, security->certificate, &has_failed),
                                               copy(arena, security->key, &has_failed),
                                               copy(arena, security->authorities, &has_failed)};
    int r = has_failed        ? -ENOMEM
            : security->token ? set_token(connection, security->token, err)
                              : 0;
    if (r < 0 || (r = refresh(connection, err)) < 0)
        return r;
    r = read_silence_timeout(&connection->silence_timeout_ms, err);
    if (r < 0)
        return r;
    *ret = MOVE(connection);
    return 0;
}

void rpc_connection_free(struct rpc_connection *connection) {
    if (!connection)
        return;
    drop_channel(connection);
    transport_stop();
    fd_cleanup(&connection->kept_fd);
    tls_files_cleanup(&connection->texts);
    free(connection->authorization);
    buffer_cleanup(&connection->headers);
    arena_cleanup(&connection->arena);
    free(connection);
}

const char *rpc_connection_title(const struct rpc_connection *connection) {
    return connection->title;
}

void rpc_connection_hide_headers(struct rpc_connection *connection, char *text) {
    HOLD(&connection->mutex);
    headers_hide(buffer_span(&connection->headers), text);
}

void rpc_connection_keep(struct rpc_connection *connection, int fd) {
    connection->kept_fd = fd;
}

bool rpc_connection_is_greeted(struct rpc_connection *connection, gpr_timespec deadline) {
    grpc_channel *channel = channel_of(connection);
    grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
    grpc_connectivity_state state;
    for (bool in_time = true;
         (state = grpc_channel_check_connectivity_state(channel, true)) != GRPC_CHANNEL_READY &&
         in_time;) {
        grpc_channel_watch_connectivity_state(channel, state, deadline, queue, NULL);
        in_time =
            grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL).success;
    }
    grpc_completion_queue_shutdown(queue);
    grpc_completion_queue_destroy(queue);
    return state == GRPC_CHANNEL_READY;
}

static void attach_header(struct connected_call *call, const char *name, const char *value) {
    call->headers[call->header_count++] = (grpc_metadata){
        .key = grpc_slice_from_copied_string(name),
        .value = grpc_slice_from_copied_string(value),
    };
}

static void attach_headers(const struct rpc_connection *connection, struct connected_call *call) {
    struct span headers = buffer_span(&connection->headers);
    for (const char *name, *value = NULL; (name = strings_next(headers, value));) {
        value = strings_next(headers, name);
        attach_header(call, name, value);
    }
    if (connection->authorization && !headers_have_authorization(headers))
        attach_header(call, "authorization", connection->authorization);
}

int rpc_connection_begin_call(struct rpc_connection *connection, const char *path,
                              grpc_completion_queue *queue, gpr_timespec deadline,
                              struct connected_call *call, struct error *err) {
    HOLD(&connection->mutex);
    if (connection->is_aborted)
        return error_set(err, -ECANCELED, "the client is shutting down");
    /* Files that are being replaced will be whole the next time. */
    if (clock_monotonic_ns() - connection->refreshed_ns > REFRESH_NS)
        refresh(connection, NULL);
    grpc_channel *channel = channel_of(connection);
    *call = (struct connected_call){
        .call = grpc_channel_create_call(channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue,
                                         grpc_slice_from_static_string(path), NULL, deadline, NULL),
        .channel = channel,
    };
    attach_headers(connection, call);
    DL_APPEND(connection->calls, call);
    return 0;
}

bool rpc_connection_renew_call(struct rpc_connection *connection, const char *path,
                               grpc_completion_queue *queue, gpr_timespec deadline,
                               struct connected_call *call) {
    HOLD(&connection->mutex);
    if (connection->is_aborted || call->is_cancelled)
        return false;
    grpc_call_unref(call->call);
    call->call =
        grpc_channel_create_call(call->channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue,
                                 grpc_slice_from_static_string(path), NULL, deadline, NULL);
    return true;
}

/* They are all about to fail, and should know why. */
static void mark_calls_to(struct rpc_connection *connection, const char *peer) {
    HOLD(&connection->mutex);
    for (struct connected_call *call = connection->calls; call; call = call->next) {
        char *own_peer = grpc_call_get_peer(call->call);
        if (strcmp(own_peer, peer) == 0)
            call->found_silence = true;
        gpr_free(own_peer);
    }
}

void rpc_connection_watch_call(struct rpc_connection *connection, struct connected_call *call,
                               bool is_overdue, struct silence_watch *watch) {
    pthread_mutex_lock(&connection->mutex);
    char *peer = grpc_call_get_peer(call->call);
    /* A client that pings may have long calls beside this one, and they get the full time. */
    bool is_in_haste = connection->is_aborted || (is_overdue && !connection->pings);
    pthread_mutex_unlock(&connection->mutex);
    watch->is_pinged = connection->pings;
    watch->patience =
        is_in_haste ? OVERDUE_PATIENCE : connection->silence_timeout_ms / SILENCE_LOOK_INTERVAL_MS;
    if (silence_watch_look(watch, peer)) {
        mark_calls_to(connection, peer);
        silence_watch_disconnect(watch);
    }
    gpr_free(peer);
}

void rpc_connection_cancel_call(struct rpc_connection *connection, struct connected_call *call) {
    HOLD(&connection->mutex);
    call->is_cancelled = true;
    grpc_call_cancel(call->call, NULL);
}

void rpc_connection_end_call(struct rpc_connection *connection, struct connected_call *call,
                             bool was_unavailable) {
    pthread_mutex_lock(&connection->mutex);
    DL_DELETE(connection->calls, call);
    if (was_unavailable && call->channel == connection->channel)
        connection->channel = NULL;
    destroy_if_unused(connection, call->channel);
    pthread_mutex_unlock(&connection->mutex);
    for (size_t i = 0; i < call->header_count; i++) {
        grpc_slice_unref(call->headers[i].key);
        grpc_slice_unref(call->headers[i].value);
    }
    grpc_call_unref(call->call);
}

void rpc_connection_abort(struct rpc_connection *connection) {
    HOLD(&connection->mutex);
    connection->is_aborted = true;
    for (struct connected_call *call = connection->calls; call; call = call->next)
        grpc_call_cancel(call->call, NULL);
}
