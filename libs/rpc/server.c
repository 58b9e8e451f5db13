#include "libs/rpc/server.h"

#include <grpc/grpc_security.h>
#include <grpc/support/time.h>
#include <string.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "libs/base/text.h"
#include "libs/rpc/call.h"
#include "libs/rpc/guard.h"
#include "libs/rpc/transport.h"

enum {
    MAX_SERVICES = 16,
    DEFAULT_MAX_CALLS = 1024,
    DEFAULT_STALL_TIMEOUT_MS = 30000,
    DEFAULT_MAX_BUFFER_BYTES = 512 << 20,
    /* So one client cannot take all the threads. Its further calls wait their turn. */
    MAX_CALLS_PER_CONNECTION = 256,
    IDLE_CONNECTION_TIMEOUT_MS = 600000,
    MIN_PING_INTERVAL_MS = 500,
    /* Of the calls at once, for health checks without a token. */
    ANONYMOUS_SHARE = 8,
    /* How long idle connections get to take their leave after the last call. */
    GOODBYE_TIMEOUT_MS = 250,
};

struct rpc_server {
    struct completion shutdown;
    struct rpc_server_options options;
    struct guard *guard;
    struct workers *workers;
    struct quota quota;
    grpc_server *server;
    grpc_completion_queue *queue;
    pthread_t poller;
    bool started;

    struct arena arena;
    size_t service_count;
    struct rpc_service services[MAX_SERVICES];

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t changed;
    struct rpc_method_counters *counters[MAX_SERVICES];
    struct rpc_call *calls;
    struct rpc_server_load load;
    uint32_t anonymous_count;
    bool draining;
    bool is_shut_down;
};

static grpc_server *create_grpc_server(const struct rpc_server_options *options) {
    /* gRPC takes in a whole message before it looks at its size. Over this quota it ends calls. */
    grpc_resource_quota *quota = grpc_resource_quota_create("server");
    grpc_resource_quota_resize(quota, options->max_buffer_bytes);
    grpc_arg arguments[] = {
        transport_number_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, options->max_message_bytes),
        {GRPC_ARG_POINTER,
         GRPC_ARG_RESOURCE_QUOTA,
         {.pointer = {quota, grpc_resource_quota_arg_vtable()}}},
        /* It would inflate a compressed message with no bound. */
        transport_number_argument(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET,
                                  1U << GRPC_COMPRESS_NONE),
        transport_number_argument(GRPC_ARG_MAX_CONCURRENT_STREAMS, MAX_CALLS_PER_CONNECTION),
        transport_number_argument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, options->stall_timeout_ms),
        transport_number_argument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, IDLE_CONNECTION_TIMEOUT_MS),
        /* gRPC looks up a name again only when a connection ends, so without a limit on its age a
         * client would never find a new replica. */
        transport_number_argument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                                  options->max_connection_age_ms ?: UINT32_MAX),
        /* Clients may ping, to notice silence or to keep a connection through a load balancer. */
        transport_number_argument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                                  MIN_PING_INTERVAL_MS),
        transport_number_argument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1),
        transport_number_argument(GRPC_ARG_ENABLE_CHANNELZ, 0),
        /* Or a second server on the same port would silently get half of the calls. */
        transport_number_argument(GRPC_ARG_ALLOW_REUSEPORT, 0),
    };
    grpc_server *server =
        grpc_server_create(&(grpc_channel_args){ARRAY_SIZE(arguments), arguments}, NULL);
    grpc_resource_quota_unref(quota);
    return server;
}

static void serve_call(struct job *job);

int rpc_server_new(const struct rpc_server_options *options, struct rpc_server **ret,
                   struct error *err) {
    AUTO(guard) struct guard *guard = NULL;
    AUTO(memory) struct rpc_server *server = calloc(1, sizeof(*server));
    int r = server ? guard_new(&options->security, &guard, err) : -ENOMEM;
    if (r < 0 || (r = workers_new(serve_call, &server->workers)) < 0)
        return r;
    server->guard = MOVE(guard);
    server->options = (struct rpc_server_options){
        .max_calls = options->max_calls ?: DEFAULT_MAX_CALLS,
        .max_message_bytes = options->max_message_bytes ?: RPC_DEFAULT_MAX_MESSAGE_BYTES,
        .stall_timeout_ms = options->stall_timeout_ms ?: DEFAULT_STALL_TIMEOUT_MS,
        .max_buffer_bytes = options->max_buffer_bytes ?: DEFAULT_MAX_BUFFER_BYTES,
        .max_connection_age_ms = options->max_connection_age_ms,
    };
    server->quota.max_bytes = server->options.max_buffer_bytes;
    pthread_mutex_init(&server->mutex, NULL);
    pthread_cond_init(&server->changed, NULL);

    transport_start();
    server->server = create_grpc_server(&server->options);
    server->queue = grpc_completion_queue_create_for_next(NULL);
    grpc_server_register_completion_queue(server->server, server->queue, NULL);
    *ret = MOVE(server);
    return 0;
}

int rpc_server_add(struct rpc_server *server, struct rpc_service service, struct error *err) {
    if (server->service_count == MAX_SERVICES)
        return error_set(err, -ENOBUFS, "a server holds at most %d services", MAX_SERVICES);
    struct rpc_method_counters *counters =
        arena_new_array(&server->arena, service.method_count, sizeof(*counters));
    if (!counters)
        return -ENOMEM;
    server->counters[server->service_count] = counters;
    server->services[server->service_count++] = service;
    return 0;
}

int rpc_server_listen(struct rpc_server *server, const char *address, struct error *err) {
    grpc_server_credentials *credentials = text_after(address, "unix:")
                                               ? grpc_insecure_server_credentials_create()
                                               : guard_credentials(server->guard);
    int port = grpc_server_add_http2_port(server->server, address, credentials);
    grpc_server_credentials_release(credentials);
    if (port <= 0)
        return error_set(err, -EADDRNOTAVAIL,
                         "cannot listen on %s: it is in use, or not an address of this machine",
                         address);
    int r = text_after(address, "unix:") ? 0 : guard_add_port(server->guard, address, port, err);
    return r < 0 ? r : port;
}

static bool find_method(struct rpc_server *server, struct rpc_call *call) {
    for (size_t i = 0; i < server->service_count; i++) {
        const struct rpc_service *service = &server->services[i];
        for (size_t j = 0; j < service->method_count; j++) {
            if (grpc_slice_str_cmp(call->details.method, service->methods[j].path) != 0)
                continue;
            call->service = service;
            call->method = &service->methods[j];
            call->counters = &server->counters[i][j];
            return true;
        }
    }
    return false;
}

static void count_call(struct rpc_method_counters *counters, int result, uint64_t duration_ns) {
    size_t bucket = 0;
    while (bucket < RPC_LATENCY_BUCKET_COUNT - 1 && duration_ns > RPC_LATENCY_UNIT_NS << bucket)
        bucket++;
    counters->latency_counts[bucket]++;
    counters->call_count++;
    counters->error_count += result < 0;
    counters->total_ns += duration_ns;
}

static void serve_call(struct job *job) {
    struct rpc_call *call = (struct rpc_call *)((char *)job - offsetof(struct rpc_call, job));
    struct rpc_server *server = call->server;
    int64_t mark = clock_monotonic_ns();
    struct error err = {0};
    int r = call_invoke(call, &err);
    if ((r == -ENOBUFS || r == -ENOMEM) && !err.message[0])
        error_set(&err, r, "the server is out of buffers; retry later, or raise --max-buffer-size");
    log_write(rpc_status_of(r) == GRPC_STATUS_INTERNAL ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG,
              "%s: %s", call->method->path, r < 0 ? error_text(&err, r) : "OK");

    /* Counted before the client can see the status. */
    pthread_mutex_lock(&server->mutex);
    count_call(call->counters, r, clock_lap_ns(&mark));
    pthread_mutex_unlock(&server->mutex);
    call_finish(call, r, &err);

    pthread_mutex_lock(&server->mutex);
    DL_DELETE(server->calls, call);
    server->load.active_call_count--;
    server->anonymous_count -= call->is_anonymous;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->mutex);
    call_free(call);
}

bool rpc_call_is_local(const struct rpc_call *call) {
    return guard_is_local(call->call);
}

static void withdraw(void *context, int result, const struct error *err) {
    struct rpc_call *call = context;
    log_info("ending %s: %s", call->method->path, err->message);
    call_refuse(call, rpc_status_of(result), err->message);
}

/* With the mutex held. */
static int authorize(struct rpc_server *server, struct rpc_call *call, struct error *err) {
    bool writes = !call->method->only_reads && call->service->access == RPC_ACCESS_BY_METHOD;
    call->permit =
        (struct permit){.needed = writes ? SCOPE_WRITE : SCOPE_READ,
                        .withdraw = call->service->access == RPC_ACCESS_PUBLIC ? NULL : withdraw,
                        .context = call};
    int scope = guard_admit(server->guard, call->call, &call->metadata, &call->permit, err);
    call->may_write = scope == SCOPE_WRITE;
    call->is_anonymous = scope < 0 && call->service->access == RPC_ACCESS_PUBLIC;
    /* A stream may never end, so those get half of the share. */
    uint32_t share = server->options.max_calls / ANONYMOUS_SHARE >> call->method->streams_responses;
    if (call->is_anonymous)
        return server->anonymous_count <= share
                   ? 0
                   : error_set(err, -ENOBUFS, "too many calls without a token");
    return scope;
}

/* With the mutex held. Returns whether a thread now owns the call. No byte of a request is read
 * before this has let it in. */
static bool dispatch(struct rpc_server *server, struct rpc_call *call) {
    if (!find_method(server, call)) {
        call_refuse(call, GRPC_STATUS_UNIMPLEMENTED, "this server has no such method");
        return false;
    }
    struct error err;
    int r = authorize(server, call, &err);
    if (r < 0) {
        server->load.denied_call_count++;
        log_debug("%s: %s", call->method->path, err.message);
        call_refuse(call, rpc_status_of(r), err.message);
        return false;
    }
    call->draining = server->draining;
    if (server->load.active_call_count >= server->options.max_calls ||
        workers_start(server->workers, &call->job) < 0) {
        call_refuse(call, GRPC_STATUS_RESOURCE_EXHAUSTED,
                    "too many calls at once; retry later, or raise --max-calls");
        return false;
    }
    DL_APPEND(server->calls, call);
    server->load.active_call_count++;
    server->anonymous_count += call->is_anonymous;
    server->load.started_call_count++;
    return true;
}

static int expect_call(struct rpc_server *server);

static void call_arrived(struct completion *completion, bool ok) {
    struct rpc_call *call = (struct rpc_call *)completion;
    struct rpc_server *server = call->server;
    if (!ok) {
        call_free(call);
        return;
    }
    pthread_mutex_lock(&server->mutex);
    if (!dispatch(server, call)) {
        server->load.refused_call_count++;
        call_free(call);
    }
    if (!server->draining && expect_call(server) < 0)
        log_error("out of memory: no longer taking calls");
    pthread_mutex_unlock(&server->mutex);
}

static int expect_call(struct rpc_server *server) {
    struct rpc_call *call = call_new(server);
    if (!call)
        return -ENOMEM;
    call->arrival.complete = call_arrived;
    call->stall_timeout_ms = server->options.stall_timeout_ms;
    call->claim.quota = call->received_claim.quota = &server->quota;
    grpc_completion_queue *own_queue = call->queue;
    if (grpc_server_request_call(server->server, &call->call, &call->details, &call->metadata,
                                 own_queue, server->queue, TAG_GIVEN(call)) != GRPC_CALL_OK) {
        call_free(call);
        return -EIO;
    }
    return 0;
}

static void *poll_queue(void *queue) {
    for (;;) {
        grpc_event event =
            grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
        if (event.type == GRPC_QUEUE_SHUTDOWN)
            return NULL;
        struct completion *completion = TAG_TAKEN(event.tag);
        completion->complete(completion, event.success);
    }
}

int rpc_server_start(struct rpc_server *server, struct error *err) {
    int r = -pthread_create(&server->poller, NULL, poll_queue, server->queue);
    if (r < 0)
        return error_wrap(err, r, "start the server's thread");
    server->started = true;
    grpc_server_start(server->server);
    r = expect_call(server);
    return r < 0 ? error_wrap(err, r, "start the server") : 0;
}

void rpc_server_reload(struct rpc_server *server) {
    guard_refresh(server->guard);
}

struct gate *rpc_server_gate(const struct rpc_server *server) {
    return guard_gate(server->guard);
}

static void shutdown_completed(struct completion *completion, bool ok) {
    struct rpc_server *server = (struct rpc_server *)completion;
    pthread_mutex_lock(&server->mutex);
    server->is_shut_down = true;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->mutex);
}

/* With the mutex held. Returns false once the deadline has passed. */
static bool wait_until(struct rpc_server *server, int64_t deadline_ns) {
    return condition_wait_until(&server->changed, &server->mutex, deadline_ns);
}

void rpc_server_drain(struct rpc_server *server, uint32_t timeout_ms) {
    if (!server->started || rpc_server_is_draining(server))
        return;
    pthread_mutex_lock(&server->mutex);
    server->draining = true;
    for (struct rpc_call *call = server->calls; call; call = call->next)
        call->draining = true;
    server->shutdown.complete = shutdown_completed;
    grpc_server_shutdown_and_notify(server->server, server->queue, TAG_GIVEN(&server->shutdown));

    int64_t deadline = clock_monotonic_ns() + timeout_ms * NS_PER_MS;
    while (server->calls && wait_until(server, deadline))
        continue;
    if (server->calls)
        log_warning("cancelling %u unfinished calls", server->load.active_call_count);
    deadline = clock_monotonic_ns() + GOODBYE_TIMEOUT_MS * NS_PER_MS;
    while (!server->calls && !server->is_shut_down && wait_until(server, deadline))
        continue;

    grpc_server_cancel_all_calls(server->server);
    while (server->calls || !server->is_shut_down)
        pthread_cond_wait(&server->changed, &server->mutex);
    pthread_mutex_unlock(&server->mutex);
}

void rpc_server_free(struct rpc_server *server) {
    if (!server)
        return;
    /* gRPC closes its listeners only on a shutdown, which needs a start. */
    if (!server->started) {
        server->service_count = 0;
        rpc_server_start(server, NULL);
    }
    rpc_server_drain(server, 0);
    workers_free(server->workers);
    grpc_server_destroy(server->server);
    grpc_completion_queue_shutdown(server->queue);
    if (server->started)
        pthread_join(server->poller, NULL);
    grpc_completion_queue_destroy(server->queue);
    transport_stop();
    guard_free(server->guard);
    arena_cleanup(&server->arena);
    pthread_cond_destroy(&server->changed);
    pthread_mutex_destroy(&server->mutex);
    free(server);
}

bool rpc_server_is_deaf(const struct rpc_server *server) {
    return transport_has_lost_listener();
}

bool rpc_server_is_draining(struct rpc_server *server) {
    pthread_mutex_lock(&server->mutex);
    bool draining = server->draining;
    pthread_mutex_unlock(&server->mutex);
    return draining;
}

const struct rpc_service *rpc_server_service(const struct rpc_server *server, size_t index) {
    return index < server->service_count ? &server->services[index] : NULL;
}

struct rpc_server_load rpc_server_load(struct rpc_server *server) {
    pthread_mutex_lock(&server->mutex);
    struct rpc_server_load load = server->load;
    pthread_mutex_unlock(&server->mutex);
    return load;
}

struct rpc_method_counters rpc_server_counters(struct rpc_server *server, size_t service_index,
                                               size_t method_index) {
    pthread_mutex_lock(&server->mutex);
    struct rpc_method_counters counters = server->counters[service_index][method_index];
    pthread_mutex_unlock(&server->mutex);
    return counters;
}
