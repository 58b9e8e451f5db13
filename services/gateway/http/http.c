#include "services/gateway/http/http.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "libs/base/text.h"
#include "services/gateway/http/site.h"

enum {
    STACK_BYTES = 512 << 10,
    DEFAULT_MAX_CONNECTIONS = 1024,
    DEFAULT_STALL_TIMEOUT_MS = 30000,
    /* No route reads a body, but some clients send a small one with a POST. */
    MAX_BODY_BYTES = 16 << 10,
};

struct http {
    struct site site;
    const struct rpc_server_options *limits;
    int64_t drain_timeout_ns;
    int64_t drain_deadline_ns;
    int listen_fd;
    char url[320];
    struct tls_files texts;
    /* A daemon keeps its certificate. After a change, the old ones serve their connections out. */
    VECTOR(struct MHD_Daemon *) daemons;
};

static bool is_draining(struct site *site) {
    HOLD(&site->lock);
    return site->is_draining;
}

static enum MHD_Result route_post(struct exchange *exchange) {
    if (strcmp(exchange->path, "/sign-in") == 0)
        return access_sign_in(exchange);
    if (strcmp(exchange->path, "/sign-out") == 0)
        return access_sign_out(exchange);
    return reply_text(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "over HTTP, the gateway only reads\n");
}

static enum MHD_Result route(struct exchange *exchange) {
    if (strcmp(exchange->path, "/healthz") == 0)
        return reply_text(exchange, MHD_HTTP_OK, "ok\n");
    /* Not by its replicas: it is needed most when they are in trouble. */
    if (strcmp(exchange->path, "/readyz") == 0)
        return is_draining(exchange->site)
                   ? reply_text(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "draining\n")
                   : reply_text(exchange, MHD_HTTP_OK, "ready\n");
    int r = access_check_source(exchange);
    if (r < 0)
        return reply_error(exchange, r);
    if (strcmp(exchange->method, "GET") != 0 && strcmp(exchange->method, "HEAD") != 0)
        return route_post(exchange);
    const char *name = text_after(exchange->path, "/api/v1/");
    if (name)
        return serve_api(exchange, name);
    bool is_session = strcmp(exchange->path, "/session") == 0;
    bool is_asset = !is_session && strcmp(exchange->path, "/metrics") != 0;
    /* The page is open to all so that they can sign in. Where they cannot, they are told why. */
    r = is_asset && !exchange->site->checks_users ? 0 : access_check_client(exchange);
    if (is_session && (r == 0 || r == -ENOKEY))
        return reply_text(exchange, MHD_HTTP_OK,
                          r < 0                              ? "signed-out"
                          : exchange->site->security->tokens ? "signed-in"
                                                             : "open");
    if (r < 0)
        return reply_error(exchange, r);
    return is_asset ? serve_asset(exchange) : serve_metrics(exchange);
}

/* As soon as the headers are there. An answer now closes the connection, with the body unread. */
static enum MHD_Result check_body(struct exchange *exchange) {
    if (exchange_header(exchange, "Transfer-Encoding"))
        return reply_text(exchange, MHD_HTTP_LENGTH_REQUIRED,
                          "the gateway takes no body of unknown length\n");
    if (strtoull(exchange_header(exchange, "Content-Length") ?: "0", NULL, 10) > MAX_BODY_BYTES)
        return reply_text(exchange, MHD_HTTP_CONTENT_TOO_LARGE,
                          "the body is too large; no request to the gateway needs one\n");
    return MHD_YES;
}

static void count_request(struct site *site, int change) {
    HOLD(&site->lock);
    site->request_count += (uint32_t)change;
    if (site->is_draining)
        pthread_cond_broadcast(&site->changed);
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **state) {
    struct exchange exchange = {context, connection, method, .path = path};
    /* An answer before the second call would close the connection. */
    if (!MOVE_LEAVING(*state, context)) {
        count_request(context, 1);
        return check_body(&exchange);
    }
    if (MOVE_LEAVING(*body_size, 0))
        return MHD_YES;
    enum MHD_Result result = route(&exchange);
    exchange_restart_clock(&exchange);
    return result;
}

static void finish(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode code) {
    if (*state)
        count_request(context, -1);
}

static int start_daemon(struct http *http, struct error *err) {
    const struct tls_files *texts = &http->texts;
    struct MHD_OptionItem options[10] = {
        {MHD_OPTION_LISTEN_SOCKET, http->listen_fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, http->limits->max_calls ?: DEFAULT_MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, http->site.stall_timeout_secs, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, STACK_BYTES, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)finish, &http->site},
        {texts->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (char *)texts->key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (char *)texts->certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {texts->authorities ? MHD_OPTION_HTTPS_MEM_TRUST : MHD_OPTION_END, 0,
         (char *)texts->authorities},
    };
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     (texts->key ? MHD_USE_TLS : 0);
    /* It closes its descriptor if it fails. */
    options[0].value = fcntl(http->listen_fd, F_DUPFD_CLOEXEC, 0);
    struct MHD_Daemon *daemon = options[0].value >= 0 && vector_reserve(&http->daemons, 1)
                                    ? MHD_start_daemon(flags, 0, NULL, NULL, handle, &http->site,
                                                       MHD_OPTION_ARRAY, options, MHD_OPTION_END)
                                    : NULL;
    if (!daemon)
        return error_set(err, -EIO, "cannot serve HTTP%s",
                         texts->key ? " with this certificate" : "");
    if (http->daemons.count)
        close(MHD_quiesce_daemon(*vector_last(&http->daemons)));
    return vector_push(&http->daemons, daemon);
}

static int open_port(struct http *http, const struct rpc_host *host, struct error *err) {
    const char *address = http->site.options->address;
    struct addrinfo *found;
    int r = rpc_host_resolve(host, "--http", address, &found, err);
    if (r < 0)
        return r;
    int fd = http->listen_fd =
        socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_in6 bound = {0};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)}) < 0)
        r = error_wrap(err, negative_errno(), "--http %s", address);
    struct endpoint endpoint;
    http->site.checks_users = gate_checks_users(http->site.gate) &&
                              endpoint_of_address(found->ai_addr, &endpoint) &&
                              endpoint_is_loopback(&endpoint);
    freeaddrinfo(found);
    char name[256] = "";
    snprintf(name, sizeof(name), "%.*s", (int)(strrchr(address, ':') - address), address);
    if (strcmp(name, "0.0.0.0") == 0 || strcmp(name, "[::]") == 0)
        gethostname(name, sizeof(name) - 1);
    /* Both kinds of address have their port in the same place. */
    snprintf(http->url, sizeof(http->url), "http%s://%s:%u",
             http->site.security->certificate ? "s" : "", name, ntohs(bound.sin6_port));
    http->site.url = http->url;
    return r;
}

static int refresh_tls(struct http *http, struct error *err) {
    const struct rpc_server_security *files = http->site.security;
    struct tls_files paths = {files->certificate, files->key, files->client_authorities};
    return tls_files_refresh(&paths, &http->texts, err);
}

int http_new(const struct http_options *options, const struct rpc_host *host,
             struct overviews *overviews, struct relays *relays, struct http **ret,
             struct error *err) {
    const char *url = options->public_url;
    if (url && !text_after(url, "http://") && !text_after(url, "https://"))
        return error_set(err, -EINVAL, "--http-url %s begins with neither http:// nor https://",
                         url);
    struct http *http = malloc(sizeof(*http));
    if (!http)
        return -ENOMEM;
    *http = (struct http){{options, &host->options->security, overviews, relays,
                           gate_retain(rpc_server_gate(host->server)),
                           .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER},
                          host->options,
                          host->drain_timeout_secs * NS_PER_SECOND,
                          .listen_fd = -1};
    http->site.stall_timeout_secs =
        (unsigned)(((host->options->stall_timeout_ms ?: DEFAULT_STALL_TIMEOUT_MS) + 999L) / 1000);
    int r = open_port(http, host, err);
    if (r < 0 || (r = refresh_tls(http, err)) < 0 || (r = start_daemon(http, err)) < 0) {
        http_free(http);
        return r;
    }
    *ret = http;
    return 0;
}

const char *http_url(const struct http *http) {
    return http->url;
}

/* Files that are not fit for use are logged by the gRPC server, which reads the same. */
void http_refresh(struct http *http) {
    struct error err = {0};
    if (refresh_tls(http, NULL) > 0 && start_daemon(http, &err) < 0)
        log_warning("keeping the old certificates: %s", err.message);
    size_t kept = 0;
    VECTOR_EACH (daemon, &http->daemons) {
        if (daemon == vector_last(&http->daemons) ||
            MHD_get_daemon_info(*daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections)
            http->daemons.items[kept++] = *daemon;
        else
            MHD_stop_daemon(*daemon);
    }
    http->daemons.count = kept;
}

void http_drain(struct http *http) {
    HOLD(&http->site.lock);
    if (!MOVE_LEAVING(http->site.is_draining, true))
        http->drain_deadline_ns = clock_monotonic_ns() + http->drain_timeout_ns;
    pthread_cond_broadcast(&http->site.changed);
}

static void await_requests(struct site *site, int64_t deadline_ns) {
    HOLD(&site->lock);
    while (site->request_count && condition_wait_until(&site->changed, &site->lock, deadline_ns))
        continue;
}

void http_free(struct http *http) {
    if (!http)
        return;
    http_drain(http);
    await_requests(&http->site, http->drain_deadline_ns);
    /* Stopping waits for each connection's thread, which may be waiting for a replica. */
    relays_cancel(http->site.relays);
    VECTOR_EACH (daemon, &http->daemons)
        MHD_stop_daemon(*daemon);
    vector_cleanup(&http->daemons);
    fd_cleanup(&http->listen_fd);
    tls_files_cleanup(&http->texts);
    gate_free(http->site.gate);
    free(http);
}
